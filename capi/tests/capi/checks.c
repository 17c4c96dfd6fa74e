// Calls the whole API, rightly and wrongly. Usage: checks BUNDLE SELECTOR

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <cltailor.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, cltailor_error_message()), exit(1)))
#define OK(call) CHECK((call) == CLTAILOR_OK)
#define FAILS(call, status, part) CHECK((call) == (status) && strstr(cltailor_error_message(), part))

static const char SOURCE[] =
    "struct Pair { tag: u8, weight: f64 }\n"
    "entry scale(a: f32, x: f32[n]) -> (y: f32[n], count: i64) { (map i in 0..n { a * x[i] }, n) }\n"
    "entry pick(x: f32[n], at: i64) -> (y: f32) { x[at] }\n"
    "entry put(x: f32[n], from: f32[m]) -> (y: f32[n]) { scatter(x) i in 0..m { (i, 2.0 * from[i]) } }\n"
    "entry weigh(p: Pair[n], k: i8, on: bool) -> (w: f64, j: i16) { (if on { p[1].weight } else { 0.0 }, i16(k)) }\n";

static const size_t FOUR = 4;
static const float NUMBERS[4] = {1, 2, 3, 4};

static cltailor_value array_value(cltailor_array *array) { return (cltailor_value){CLTAILOR_ARRAY, {.array = array}}; }
static cltailor_value given_up(cltailor_array *array) { return (cltailor_value){CLTAILOR_GIVEN_UP, {.array = array}}; }
static cltailor_value f32_value(float value) { return (cltailor_value){CLTAILOR_F32, {.f32 = value}}; }

static cltailor_array *numbers(cltailor_device *device) {
    cltailor_array *array;
    OK(cltailor_array_new(device, CLTAILOR_F32, &FOUR, 1, NUMBERS, sizeof NUMBERS, &array));
    return array;
}

// Checks that an array holds the numbers times a factor, and releases it.
static void expect_scaled(cltailor_array *array, float factor) {
    float got[4];
    OK(cltailor_array_read(array, got, sizeof got));
    for (int i = 0; i < 4; i++) CHECK(got[i] == factor * NUMBERS[i]);
    cltailor_release(array);
}

static void expect_text(char *text, const char *part) {
    CHECK(strstr(text, part));
    cltailor_string_free(text);
}

static cltailor_entry *load(cltailor_device *device, const char *name, const cltailor_options *options) {
    cltailor_program *program;
    cltailor_entry *entry;
    OK(cltailor_program_parse("checks.kir", SOURCE, &program));
    OK(cltailor_entry_load(device, program, name, options, &entry));
    cltailor_release(program);
    return entry;
}

static void arrays(cltailor_device *device) {
    cltailor_array *zeros, *view, *untouched = NULL;
    cltailor_array_info info;
    float got[4];
    OK(cltailor_array_new(device, CLTAILOR_F32, &FOUR, 1, NULL, 0, &zeros));
    OK(cltailor_array_slice(zeros, 1, 3, &view));
    OK(cltailor_array_write(view, NUMBERS, 8));
    OK(cltailor_array_describe(view, &info));
    CHECK(info.element == CLTAILOR_F32 && info.rank == 1 && info.shape[0] == 2 && info.bytes == 8 && info.byte_offset == 4);
    OK(cltailor_array_read(zeros, got, sizeof got));
    CHECK(got[0] == 0 && got[1] == 1 && got[2] == 2 && got[3] == 0);

    cltailor_array *short_floats;
    OK(cltailor_array_new(device, CLTAILOR_BF16, &FOUR, 1, NUMBERS, 8, &short_floats));
    OK(cltailor_array_describe(short_floats, &info));
    CHECK(info.element == CLTAILOR_BF16 && info.bytes == 8);
    cltailor_release(short_floats);
    FAILS(cltailor_array_new(device, CLTAILOR_STRUCT, &FOUR, 1, NULL, 0, &untouched), CLTAILOR_INVALID, "CLTAILOR_BOOL");

    const size_t huge[2] = {SIZE_MAX / 2, 5};
    FAILS(cltailor_array_read(zeros, got, 12), CLTAILOR_INVALID, "16 bytes");
    FAILS(cltailor_array_write(zeros, NULL, 16), CLTAILOR_INVALID, "`data` is null");
    FAILS(cltailor_array_read((void *)device, got, 16), CLTAILOR_INVALID, "another kind");
    FAILS(cltailor_array_describe(NULL, &info), CLTAILOR_INVALID, "`array` is null");
    FAILS(cltailor_array_describe(zeros, NULL), CLTAILOR_INVALID, "null");
    FAILS(cltailor_array_new(device, 0, &FOUR, 1, NULL, 0, &untouched), CLTAILOR_INVALID, "CLTAILOR_BOOL");
    FAILS(cltailor_array_new(device, CLTAILOR_F64, &FOUR, 1, NUMBERS, 16, &untouched), CLTAILOR_INVALID, "32 bytes");
    CHECK(cltailor_array_new(device, CLTAILOR_F32, huge, 2, NULL, 0, &untouched) != CLTAILOR_OK);
    CHECK(cltailor_array_slice(zeros, 3, 5, &untouched) == CLTAILOR_INVALID && !untouched);
    cltailor_release(zeros), cltailor_release(view), cltailor_release(NULL);
}

static void calls(cltailor_device *device) {
    cltailor_entry *scale = load(device, "scale", NULL), *pick = load(device, "pick", NULL);
    cltailor_signature signature;
    OK(cltailor_entry_describe(scale, &signature));
    CHECK(signature.parameter_count == 2 && !strcmp(signature.parameters[1].name, "x") && signature.parameters[1].rank == 1);
    CHECK(signature.result_count == 2 && signature.results[1].element == CLTAILOR_I64);

    cltailor_value shapes[2] = {f32_value(1), {CLTAILOR_SHAPE, {.shape = &FOUR}}}, unused[2];
    OK(cltailor_entry_prepare(scale, shapes, 2));
    OK(cltailor_entry_save_builds(scale));
    FAILS(cltailor_entry_prepare(scale, shapes, 1), CLTAILOR_INVALID, "takes 2 arguments");
    FAILS(cltailor_entry_call(scale, shapes, 2, unused, 2), CLTAILOR_INVALID, "cltailor_entry_prepare");
    shapes[1].data.shape = NULL;
    FAILS(cltailor_entry_prepare(scale, shapes, 2), CLTAILOR_INVALID, "null");

    cltailor_array *x = numbers(device), *between;
    cltailor_value results[2], args[2] = {array_value(x), {CLTAILOR_I64, {.i64 = 9}}};
    FAILS(cltailor_entry_call(pick, args, 2, results, 1), CLTAILOR_FAULT, "checks.kir:3:");
    FAILS(cltailor_entry_call(pick, args, 1, results, 1), CLTAILOR_INVALID, "takes 2 arguments");
    FAILS(cltailor_entry_call(pick, args, 2, results, 2), CLTAILOR_INVALID, "result_count");
    FAILS(cltailor_entry_call(pick, args, 2, NULL, 1), CLTAILOR_INVALID, "`results` is null");
    FAILS(cltailor_entry_call(scale, args, 2, results, 2), CLTAILOR_INVALID, "`a` must be f32");
    args[1].data.i64 = 2;
    OK(cltailor_entry_call(pick, args, 2, results, 1));
    CHECK(results[0].kind == CLTAILOR_F32 && results[0].data.f32 == 3);

    cltailor_pending *pending;
    OK(cltailor_entry_enqueue(scale, (cltailor_value[]){f32_value(2), array_value(x)}, 2, &pending));
    OK(cltailor_pending_array(pending, 0, &between));
    OK(cltailor_entry_call(scale, (cltailor_value[]){f32_value(3), array_value(between)}, 2, results, 2));
    expect_scaled(results[0].data.array, 6);
    OK(cltailor_pending_wait(pending, results, 2));
    CHECK(results[1].data.i64 == 4);
    expect_scaled(results[0].data.array, 2);
    FAILS(cltailor_pending_wait(pending, results, 2), CLTAILOR_INVALID, "waited");
    cltailor_release(pending), cltailor_release(between), cltailor_release(x), cltailor_release(scale), cltailor_release(pick);
}

// Each array that is given up is released once, whatever else the call does with it.
static void giving_up(cltailor_device *device) {
    cltailor_entry *put = load(device, "put", NULL);
    cltailor_array *from = numbers(device), *x = numbers(device), *view;
    cltailor_value result, args[2] = {given_up(x), array_value(from)};
    OK(cltailor_array_slice(x, 0, 4, &view));
    OK(cltailor_entry_call(put, args, 2, &result, 1));
    expect_scaled(result.data.array, 2), expect_scaled(view, 1);

    x = numbers(device);
    OK(cltailor_entry_call(put, (cltailor_value[]){given_up(x), array_value(x)}, 2, &result, 1));
    x = result.data.array;
    OK(cltailor_entry_call_into(put, (cltailor_value[]){given_up(x), given_up(x)}, 2, &x, 1, &result, 1));
    expect_scaled(result.data.array, 4);

    args[0] = given_up(numbers(device));
    FAILS(cltailor_entry_prepare(put, args, 2), CLTAILOR_INVALID, "given up only");
    OK(cltailor_entry_call(put, args, 2, args, 1));
    args[0].kind = CLTAILOR_GIVEN_UP;
    FAILS(cltailor_entry_call(put, args, 1, &result, 1), CLTAILOR_INVALID, "takes 2 arguments");
    args[0] = given_up(numbers(device));
    FAILS(cltailor_entry_enqueue(put, args, 2, NULL), CLTAILOR_INVALID, "null");
    args[0] = given_up((void *)device), args[1] = given_up(from);
    FAILS(cltailor_entry_call(put, args, 2, &result, 1), CLTAILOR_INVALID, "another kind");
    cltailor_release(put);
}

static void chaining(cltailor_device *device) {
    cltailor_entry *scale = load(device, "scale", NULL), *pick = load(device, "pick", NULL);
    cltailor_array *x = numbers(device), *y = numbers(device), *factor, *shorter;
    cltailor_pending *picking, *scaling;
    cltailor_value results[2];
    OK(cltailor_entry_enqueue(pick, (cltailor_value[]){array_value(x), {CLTAILOR_I64, {.i64 = 2}}}, 2, &picking));
    OK(cltailor_pending_scalar(picking, 0, &factor));
    const cltailor_value args[2] = {array_value(factor), array_value(x)};
    OK(cltailor_entry_enqueue_into(scale, args, 2, (cltailor_array *[]){y, NULL}, 2, &scaling));
    FAILS(cltailor_pending_scalar(scaling, 0, &shorter), CLTAILOR_INVALID, "not a scalar");

    OK(cltailor_array_slice(y, 0, 3, &shorter));
    FAILS(cltailor_entry_call_into(scale, args, 2, &shorter, 1, results, 2), CLTAILOR_INVALID, "has size 4");
    FAILS(cltailor_entry_call_into(scale, args, 2, NULL, 1, results, 2), CLTAILOR_INVALID, "`arrays` is null");
    expect_scaled(y, 3);
    void *handles[] = {scale, pick, x, factor, shorter, picking, scaling};
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) cltailor_release(handles[i]);
}

static void structs(cltailor_device *device) {
    static const struct { uint8_t tag; double weight; } pairs[4] = {{1, 0.5}, {2, 7.25}};
    cltailor_entry *weigh = load(device, "weigh", NULL);
    cltailor_value results[2], args[3] = {array_value(NULL), {CLTAILOR_I8, {.i8 = -3}}, {CLTAILOR_BOOL, {.boolean = true}}};
    FAILS(cltailor_entry_call(weigh, args, 3, results, 2), CLTAILOR_INVALID, "null");
    OK(cltailor_array_for_parameter(weigh, 0, &FOUR, 1, pairs, sizeof pairs, &args[0].data.array));
    OK(cltailor_entry_call(weigh, args, 3, results, 2));
    CHECK(results[0].data.f64 == 7.25 && results[1].kind == CLTAILOR_I16 && results[1].data.i16 == -3);
    cltailor_release(args[0].data.array), cltailor_release(weigh);
}

static void programs(cltailor_device *device, const char *bundle_path) {
    static char bundle[1 << 20];
    FILE *file = fopen(bundle_path, "rb");
    const size_t bytes = fread(bundle, 1, sizeof bundle, file);
    fclose(file);
    cltailor_program *program;
    cltailor_entry *entry;
    FAILS(cltailor_program_parse("bad.kir", "entry (", &program), CLTAILOR_BAD_PROGRAM, "bad.kir:1:");
    FAILS(cltailor_program_parse(NULL, "\xff", &program), CLTAILOR_INVALID, "UTF-8");
    FAILS(cltailor_program_from_bundle(bundle, bytes - 1, &program), CLTAILOR_BAD_PROGRAM, "damaged");
    OK(cltailor_program_from_bundle(bundle, bytes, &program));
    FAILS(cltailor_entry_load(device, program, "absent", NULL, &entry), CLTAILOR_INVALID, "`triple`");
    OK(cltailor_entry_load(device, program, NULL, NULL, &entry));
    cltailor_value result, x = array_value(numbers(device));
    OK(cltailor_entry_call(entry, &x, 1, &result, 1));
    expect_scaled(result.data.array, 3);

    cltailor_target *h100, *copy;
    cltailor_target_info info;
    char *text;
    FAILS(cltailor_target_resolve("absent.toml", &h100), CLTAILOR_NOT_FOUND, "absent.toml");
    OK(cltailor_target_resolve("nvidia-h100", &h100));
    OK(cltailor_target_snapshot(h100, &text));
    OK(cltailor_target_parse(text, &copy));
    expect_text(text, "cu_width = 32");
    OK(cltailor_target_describe(copy, &info));
    CHECK(info.is_gpu && info.lane_width == 32 && strstr(info.name, "H100"));
    OK(cltailor_program_emit(program, NULL, &(cltailor_options){.target = h100}, &text));
    expect_text(text, "kernel");
    OK(cltailor_program_explain(program, NULL, &(cltailor_options){.target = h100}, &text));
    expect_text(text, "triple");
    FAILS(cltailor_program_emit(program, NULL, NULL, &text), CLTAILOR_INVALID, "no target");

    const cltailor_constant a = {"a", f32_value(5)};
    cltailor_entry *fixed = load(device, "scale", &(cltailor_options){.fixed = &a, .fixed_count = 1});
    cltailor_value results[2];
    FAILS(cltailor_entry_call(fixed, (cltailor_value[]){f32_value(4), x}, 2, results, 2), CLTAILOR_INVALID, "`a` = 5");
    void *handles[] = {fixed, h100, copy, x.data.array, entry, program};
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++) cltailor_release(handles[i]);
}

static void listing(cltailor_device *device) {
    size_t count;
    char *selector;
    cltailor_device *other;
    cltailor_target *target;
    cltailor_target_info info;
    OK(cltailor_device_count(&count));
    FAILS(cltailor_device_selector(count, &selector), CLTAILOR_INVALID, "no device");
    OK(cltailor_device_selector(0, &selector));
    OK(cltailor_device_open(selector, &other));
    expect_text(selector, ":0");
    FAILS(cltailor_device_open("no such device", &other), CLTAILOR_NOT_FOUND, "candidates");
    OK(cltailor_device_target(device, &target));
    OK(cltailor_target_describe(target, &info));
    CHECK(info.is_cpu && info.compute_units > 0);
    cltailor_release(target), cltailor_release(other);
}

static void kernels_and_profiles(cltailor_device *device) {
    static const char twice[] = "kernel void twice(global float *x, local float *spare, float k) {"
                                "    if (get_global_id(0) < 4) x[get_global_id(0)] *= k;"
                                "}";
    cltailor_module *module;
    cltailor_kernel *kernel;
    FAILS(cltailor_module_build(device, "bad.cl", "kernel oops", NULL, &module), CLTAILOR_BUILD_FAILED, "oops");
    OK(cltailor_module_build(device, NULL, twice, NULL, &module));
    OK(cltailor_module_kernel(module, "twice", &kernel));
    const cltailor_value args[3] = {array_value(numbers(device)), {CLTAILOR_LOCAL, {.local_bytes = 16}}, f32_value(2)};
    FAILS(cltailor_kernel_launch(kernel, &FOUR, NULL, 1, args, 2), CLTAILOR_INVALID, "3 arguments");
    OK(cltailor_device_set_profiling(device, true));
    OK(cltailor_kernel_launch(kernel, &FOUR, NULL, 1, args, 3));
    OK(cltailor_kernel_launch(kernel, &FOUR, &FOUR, 1, args, 3));
    OK(cltailor_device_set_profiling(device, false));
    OK(cltailor_device_finish(device));
    expect_scaled(args[0].data.array, 4);

    cltailor_profile *profile;
    cltailor_profile_row row;
    size_t rows;
    char *text;
    OK(cltailor_profile_take(device, &profile));
    OK(cltailor_profile_count(profile, &rows));
    OK(cltailor_profile_get(profile, 0, &row));
    CHECK(rows == 1 && !strcmp(row.name, "twice") && row.count == 2 && row.min_s <= row.max_s && row.max_s <= row.total_s);
    FAILS(cltailor_profile_get(profile, 1, &row), CLTAILOR_INVALID, "no row 1");
    OK(cltailor_profile_table(profile, &text));
    expect_text(text, "twice");
    OK(cltailor_profile_trace(profile, &text));
    expect_text(text, "traceEvents");
    cltailor_release(profile), cltailor_release(module), cltailor_release(kernel);
}

static void own_context(cltailor_device *listed) {
    cltailor_opencl objects;
    OK(cltailor_device_opencl(listed, &objects));
    cl_device_id id = objects.device;
    cl_context context = clCreateContext(NULL, 1, &id, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, id, 0, NULL);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof NUMBERS, (void *)NUMBERS, NULL);

    cltailor_device *device;
    cltailor_value results[2], args[2] = {f32_value(2), array_value(NULL)};
    FAILS(cltailor_device_adopt(NULL, &device), CLTAILOR_INVALID, "null");
    FAILS(cltailor_array_adopt(listed, buffer, 0, CLTAILOR_F32, &FOUR, 1, &args[1].data.array), CLTAILOR_INVALID, "context");
    OK(cltailor_device_adopt(queue, &device));
    OK(cltailor_array_adopt(device, buffer, 0, CLTAILOR_F32, &FOUR, 1, &args[1].data.array));
    cltailor_entry *scale = load(device, "scale", NULL);
    OK(cltailor_entry_call(scale, args, 2, results, 2));

    void *result;
    float last;
    OK(cltailor_array_buffer(results[0].data.array, &result));
    CHECK(clEnqueueReadBuffer(queue, result, CL_TRUE, 12, 4, &last, 0, NULL, NULL) == CL_SUCCESS && last == 8);
    cltailor_release(results[0].data.array), cltailor_release(args[1].data.array), cltailor_release(scale), cltailor_release(device);
    clReleaseMemObject(buffer), clReleaseCommandQueue(queue), clReleaseContext(context);
}

int main(int argc, char **argv) {
    cltailor_device *device;
    CHECK(argc == 3);
    OK(cltailor_device_open(argv[2], &device));
    arrays(device), calls(device), giving_up(device), chaining(device), structs(device), programs(device, argv[1]);
    if (strcmp(argv[2], "host")) listing(device), kernels_and_profiles(device), own_context(device);
    cltailor_release(device);
    puts(cltailor_version());
}
