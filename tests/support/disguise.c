// Answers with CLAIMED_DEVICE_VERSION and CLAIMED_DRIVER_VERSION, where they are set, in place of the driver.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { DRIVER_VERSION = 0x102D, DEVICE_VERSION = 0x102F };

int clGetDeviceInfo(void *device, uint32_t param, size_t room, void *out, size_t *size_out) {
    const char *claim = NULL;
    if (param == DRIVER_VERSION) claim = getenv("CLAIMED_DRIVER_VERSION");
    if (param == DEVICE_VERSION) claim = getenv("CLAIMED_DEVICE_VERSION");
    if (!claim) {
        __typeof__(&clGetDeviceInfo) real = dlsym(RTLD_NEXT, "clGetDeviceInfo");
        return real(device, param, room, out, size_out);
    }
    if (out) strcpy(out, claim);
    if (size_out) *size_out = strlen(claim) + 1;
    return 0;
}
