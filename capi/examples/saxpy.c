// From the kernel IR to results on the default device.
//
//     cc saxpy.c $(pkg-config --cflags --libs cltailor)

#include <cltailor.h>
#include <stdio.h>
#include <stdlib.h>

static const char SOURCE[] = "entry saxpy(a: f32, x: f32[n], y: f32[n]) -> (z: f32[n]) {"
                             "    map i in 0..n { a * x[i] + y[i] }"
                             "}";

static void check(cltailor_status status) {
    if (status != CLTAILOR_OK) {
        fprintf(stderr, "error: %s\n", cltailor_error_message());
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    cltailor_device *device;
    cltailor_program *program;
    cltailor_entry *saxpy;
    check(cltailor_device_open(NULL, &device));
    check(cltailor_program_parse("saxpy.kir", SOURCE, &program));
    check(cltailor_entry_load(device, program, "saxpy", NULL, &saxpy));

    const size_t n = 3;
    float x[3] = {1, 2, 3}, y[3] = {10, 20, 30}, z[3];
    cltailor_value args[3] = {{CLTAILOR_F32, {.f32 = 2}}, {CLTAILOR_ARRAY, {0}}, {CLTAILOR_ARRAY, {0}}}, result;
    check(cltailor_array_new(device, CLTAILOR_F32, &n, 1, x, sizeof x, &args[1].data.array));
    check(cltailor_array_new(device, CLTAILOR_F32, &n, 1, y, sizeof y, &args[2].data.array));

    check(cltailor_entry_call(saxpy, args, 3, &result, 1));
    check(cltailor_array_read(result.data.array, z, sizeof z));
    printf("%g %g %g\n", z[0], z[1], z[2]);

    void *handles[] = {device, program, saxpy, args[1].data.array, args[2].data.array, result.data.array};
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) cltailor_release(handles[i]);
}
