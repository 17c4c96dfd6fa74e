// An OpenCL library with four platforms: one that fails, one that is empty, one with a CPU, and one with two
// identical GPUs behind a device that answers nothing. It says so when it is loaded, and cannot run anything.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { FAILING = 1, EMPTY, CPUS, GPUS };
enum { CPU = 1, MUTE, FIRST_GPU, SECOND_GPU };
enum { DEVICE_NOT_FOUND = -1, OUT_OF_HOST_MEMORY = -6, INVALID_VALUE = -30, INVALID_DEVICE = -33 };

__attribute__((constructor)) static void announce(void) { fputs("driver loaded\n", stderr); }

static int answer(const void *value, size_t size, void *out, size_t *size_out) {
    if (out) memcpy(out, value, size);
    if (size_out) *size_out = size;
    return 0;
}

static int list(uintptr_t first, uint32_t count, uintptr_t *out, uint32_t *count_out) {
    for (uint32_t i = 0; out && i < count; i++) out[i] = first + i;
    if (count_out) *count_out = count;
    return 0;
}

#define TEXT(text) answer(text, strlen(text) + 1, out, size_out)
#define NUMBER(type, number) answer(&(type){number}, sizeof(type), out, size_out)

int clGetPlatformIDs(uint32_t room, uintptr_t *out, uint32_t *count) { return list(FAILING, 4, out, count); }

int clGetPlatformInfo(uintptr_t platform, uint32_t param, size_t room, void *out, size_t *size_out) {
    const char *names[] = {"", "Failing", "Empty", "Processors", "Graphics"};
    return param == 0x0902 /* name */ ? TEXT(names[platform]) : TEXT("OpenCL 1.2");
}

int clGetDeviceIDs(uintptr_t platform, uint64_t type, uint32_t room, uintptr_t *out, uint32_t *count) {
    switch (platform) {
    case FAILING: return OUT_OF_HOST_MEMORY;
    case CPUS: return list(CPU, 1, out, count);
    case GPUS: return list(MUTE, 3, out, count);
    default: return DEVICE_NOT_FOUND;
    }
}

int clGetDeviceInfo(uintptr_t device, uint32_t param, size_t room, void *out, size_t *size_out) {
    if (device == MUTE) return INVALID_DEVICE;
    switch (param) {
    case 0x102B /* name */: return TEXT(device == CPU ? "  Mock CPU " : "Mock GPU");
    case 0x102F /* version */: return TEXT("OpenCL 1.2");
    case 0x1030 /* extensions */: return TEXT("");
    case 0x1000 /* type */: return NUMBER(uint64_t, device == CPU ? 2 : 4);
    case 0x1004 /* group size */: return NUMBER(size_t, 256);
    case 0x1023 /* local memory */: return NUMBER(uint64_t, 32768);
    case 0x100D /* address bits */: return NUMBER(uint32_t, 64);
    case 0x1016 /* images */:
    case 0x1035 /* unified memory */: return NUMBER(uint32_t, 0);
    case 0x1002 /* compute units */:
    case 0x1026 /* little-endian */:
    case 0x1006 ... 0x100B /* preferred widths */: return NUMBER(uint32_t, 1);
    default: return INVALID_VALUE;
    }
}
