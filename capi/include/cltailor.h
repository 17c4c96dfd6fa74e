/* cltailor's C API. Generated from capi/src: `CLTAILOR_UPDATE_HEADER=1 cargo test -p cltailor-capi` writes it.
 *
 * A function gives CLTAILOR_OK, or a status that cltailor_error_message explains, and then writes no output.
 * Handles are opaque, may be used from any thread, and are given back with cltailor_release, in any order.
 * Strings are UTF-8. A pointer may be null only where that is said, or where its count is 0. */

#ifndef CLTAILOR_H
#define CLTAILOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How a function ended. The numbers never change, and later releases may add more.
typedef enum cltailor_status {
    // It succeeded.
    CLTAILOR_OK = 0,
    // An argument is null, of the wrong kind, or does not fit the others.
    CLTAILOR_INVALID = 1,
    // No device or target matches.
    CLTAILOR_NOT_FOUND = 2,
    // The program's text or bundle is wrong.
    CLTAILOR_BAD_PROGRAM = 3,
    // The device or target lacks a feature, or the request is past its limits.
    CLTAILOR_UNSUPPORTED = 4,
    // The driver's compiler refused the code. The message has its log.
    CLTAILOR_BUILD_FAILED = 5,
    // The run failed: an index out of bounds, a zero divisor or an assertion. The device is still usable.
    CLTAILOR_FAULT = 6,
    // There is not enough memory.
    CLTAILOR_OUT_OF_MEMORY = 7,
    // The device stopped working, or the process was forked.
    CLTAILOR_DEVICE_LOST = 8,
    // Any other failure of the driver or the system.
    CLTAILOR_DRIVER = 9,
    // A bug in cltailor.
    CLTAILOR_INTERNAL = 10,
} cltailor_status;

// A row-major array on a device, or a view of one.
typedef struct cltailor_array cltailor_array;

// An open device with one in-order queue, or the reference evaluator.
typedef struct cltailor_device cltailor_device;

// One entry of a program, ready to call on a device.
typedef struct cltailor_entry cltailor_entry;

// One kernel of a module.
typedef struct cltailor_kernel cltailor_kernel;

// A built program of hand-written OpenCL C.
typedef struct cltailor_module cltailor_module;

// A call that has been queued.
typedef struct cltailor_pending cltailor_pending;

// The times of some commands.
typedef struct cltailor_profile cltailor_profile;

// A checked program, with any options and schedules that its bundle holds.
typedef struct cltailor_program cltailor_program;

// The description of a device, which need not be present.
typedef struct cltailor_target cltailor_target;

// One of the `CLTAILOR_` types below. Zero is none, so a value that was never set is an error.
typedef uint32_t cltailor_type;

// An array's type and shape.
typedef struct cltailor_array_info {
    // The type of its elements.
    cltailor_type element;
    // The number of its axes.
    size_t rank;
    // The size of each axis, valid as long as the array.
    const size_t *shape;
    // The size of its elements together.
    size_t bytes;
    // The bytes between the start of its buffer and its first element.
    size_t byte_offset;
} cltailor_array_info;

// The OpenCL objects behind a device. They are not retained for the caller.
typedef struct cltailor_opencl {
    // The `cl_context`.
    void *context;
    // The `cl_device_id`.
    void *device;
    // The `cl_command_queue`. Unless it was adopted, the first command after profiling is switched replaces it.
    void *queue;
} cltailor_opencl;

// The contents of a value. Its type says which member is set.
typedef union cltailor_data {
    bool boolean;
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    uint16_t f16;
    uint16_t bf16;
    float f32;
    double f64;
    struct cltailor_array *array;
    size_t local_bytes;
    const size_t *shape;
} cltailor_data;

// An argument or a result, such as `{CLTAILOR_F32, {.f32 = 2.5f}}`.
typedef struct cltailor_value {
    // A scalar type, `CLTAILOR_ARRAY`, `CLTAILOR_GIVEN_UP`, `CLTAILOR_LOCAL` or `CLTAILOR_SHAPE`.
    cltailor_type kind;
    // Its contents.
    union cltailor_data data;
} cltailor_value;

// A scalar parameter or a size that becomes a constant. A size is a `CLTAILOR_I64`.
typedef struct cltailor_constant {
    // Its name.
    const char *name;
    // Its value, which every call must then have.
    struct cltailor_value value;
} cltailor_constant;

// How an entry is specialized. All zeros are the defaults.
typedef struct cltailor_options {
    // The target to make the code for. Null stands for the device's own.
    const struct cltailor_target *target;
    // The values to fix.
    const struct cltailor_constant *fixed;
    // How many there are.
    size_t fixed_count;
    // Trades float accuracy for speed.
    bool fast_math;
} cltailor_options;

// A parameter or a result.
typedef struct cltailor_port {
    // Its name. A tuple `t` appears as `t.0`, `t.1` and so on.
    const char *name;
    // Its type, or that of its elements.
    cltailor_type element;
    // The size of one element.
    size_t element_bytes;
    // The number of its axes.
    size_t rank;
} cltailor_port;

// What an entry takes and gives. Its pointers are valid as long as the entry.
typedef struct cltailor_signature {
    // The parameters.
    const struct cltailor_port *parameters;
    // How many there are.
    size_t parameter_count;
    // The results.
    const struct cltailor_port *results;
    // How many there are.
    size_t result_count;
} cltailor_signature;

// The totals of one kernel, or one kind of transfer. Its strings are valid as long as the profile.
typedef struct cltailor_profile_row {
    // The name of the parallel operation, the hand-written kernel or the kind of transfer.
    const char *name;
    // Its place in the source, or an empty string.
    const char *origin;
    // How many commands ran.
    uint64_t count;
    // How many of them the driver gave times for. With none, the times are NaN.
    uint64_t timed;
    // The bytes that they moved.
    uint64_t bytes;
    // The shortest, in seconds.
    double min_s;
    // The longest, in seconds.
    double max_s;
    // Their sum, in seconds.
    double total_s;
} cltailor_profile_row;

// A target's main parameters. Its snapshot has them all.
typedef struct cltailor_target_info {
    // The device's name, valid as long as the target.
    const char *name;
    // The local memory of one group.
    uint64_t local_mem_bytes;
    // The largest single allocation.
    uint64_t max_alloc_bytes;
    // The number of compute units.
    uint32_t compute_units;
    // The lanes that run together.
    uint32_t lane_width;
    // The most work-items in a group.
    uint32_t group_limit;
    // The width of a pointer.
    uint32_t address_bits;
    // Whether it is a GPU.
    bool is_gpu;
    // Whether it is a CPU.
    bool is_cpu;
    // Whether the most significant byte comes first.
    bool is_big_endian;
    // Whether it computes with `double`.
    bool has_fp64;
} cltailor_target_info;

// One byte, 0 or 1.
#define CLTAILOR_BOOL 1

// `int8_t`.
#define CLTAILOR_I8 2

// `int16_t`.
#define CLTAILOR_I16 3

// `int32_t`.
#define CLTAILOR_I32 4

// `int64_t`.
#define CLTAILOR_I64 5

// `uint8_t`.
#define CLTAILOR_U8 6

// `uint16_t`.
#define CLTAILOR_U16 7

// `uint32_t`.
#define CLTAILOR_U32 8

// `uint64_t`.
#define CLTAILOR_U64 9

// A half-precision float, as its bits in a `uint16_t`.
#define CLTAILOR_F16 10

// `float`.
#define CLTAILOR_F32 11

// `double`.
#define CLTAILOR_F64 12

// The type of an array's elements, if they are structs.
#define CLTAILOR_STRUCT 13

// The type of a value that is an array. A struct is an array with no axes.
#define CLTAILOR_ARRAY 14

// The type of a hand-written kernel's argument that is local memory.
#define CLTAILOR_LOCAL 15

// The type of an argument of `cltailor_entry_prepare` that stands for a whole array. Its `shape` has a size for each
// axis of the parameter.
#define CLTAILOR_SHAPE 16

// A bfloat16, as its bits in a `uint16_t`: the high half of a `float`.
#define CLTAILOR_BF16 17

// The type of a call's argument that is an `array` which the caller gives up, so that it may be updated in place. The
// call releases the handle, even if it fails.
#define CLTAILOR_GIVEN_UP 18

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Makes an array of scalars from a copy of `data`, which is `bytes` long. With null and 0, it holds zeros.
enum cltailor_status cltailor_array_new(const struct cltailor_device *device,
                                        cltailor_type element,
                                        const size_t *shape,
                                        size_t rank,
                                        const void *data,
                                        size_t bytes,
                                        struct cltailor_array **array);

// The same, with the device and the element type of an entry's parameter. This is how structs are passed.
enum cltailor_status cltailor_array_for_parameter(const struct cltailor_entry *entry,
                                                  size_t parameter,
                                                  const size_t *shape,
                                                  size_t rank,
                                                  const void *data,
                                                  size_t bytes,
                                                  struct cltailor_array **array);

// Makes an array of scalars over the caller's own `cl_mem`, which is retained.
//
// The caller's commands on the buffer must go to the device's queue, or have ended. Host memory behind it must start
// at a multiple of 128 bytes.
enum cltailor_status cltailor_array_adopt(const struct cltailor_device *device,
                                          void *buffer,
                                          size_t byte_offset,
                                          cltailor_type element,
                                          const size_t *shape,
                                          size_t rank,
                                          struct cltailor_array **array);

// Gives an array's `cl_mem`. Retain it to keep it past the array.
enum cltailor_status cltailor_array_buffer(const struct cltailor_array *array, void **buffer);

// Gives an array's type and shape.
enum cltailor_status cltailor_array_describe(const struct cltailor_array *array, struct cltailor_array_info *info);

// Makes a view of the first axis from `start` to just before `end`. Nothing is copied.
enum cltailor_status cltailor_array_slice(const struct cltailor_array *array,
                                          size_t start,
                                          size_t end,
                                          struct cltailor_array **view);

// Waits for an array's elements and copies them to `data`. `bytes` must be their size.
enum cltailor_status cltailor_array_read(const struct cltailor_array *array, void *data, size_t bytes);

// Replaces an array's elements, and waits until they have arrived. `bytes` must be their size.
enum cltailor_status cltailor_array_write(const struct cltailor_array *array, const void *data, size_t bytes);

// Counts the machine's OpenCL devices. With no driver there are 0, and `cltailor_device_open` says what to install.
enum cltailor_status cltailor_device_count(size_t *count);

// Writes the selector of one of the machine's devices, to open it or to resolve its target.
enum cltailor_status cltailor_device_selector(size_t index, char **selector);

// Opens "gpu", "cpu", "accelerator", "P:D", part of a name, or "host". A null selector opens the default device.
enum cltailor_status cltailor_device_open(const char *selector, struct cltailor_device **device);

// Works on the caller's own in-order `cl_command_queue`, in that queue's context. Both are retained.
enum cltailor_status cltailor_device_adopt(void *queue, struct cltailor_device **device);

// Gives the OpenCL objects behind a device.
enum cltailor_status cltailor_device_opencl(const struct cltailor_device *device, struct cltailor_opencl *objects);

// Gives a device's description.
enum cltailor_status cltailor_device_target(const struct cltailor_device *device, struct cltailor_target **target);

// Waits for all that is on a device's queue.
enum cltailor_status cltailor_device_finish(const struct cltailor_device *device);

// Specializes an entry for a device. `name` may be null if there is one entry, and `options` may be null. Loading the
// same source again with the same options and tuning gives the entry as it stands.
enum cltailor_status cltailor_entry_load(const struct cltailor_device *device,
                                         const struct cltailor_program *program,
                                         const char *name,
                                         const struct cltailor_options *options,
                                         struct cltailor_entry **entry);

// Gives an entry's parameters and results.
enum cltailor_status cltailor_entry_describe(const struct cltailor_entry *entry, struct cltailor_signature *signature);

// Builds the kernels that a call with such arguments is expected to run, so that the call builds nothing. An array may
// be given by its shape alone. Another thread may call the entry meanwhile.
enum cltailor_status cltailor_entry_prepare(const struct cltailor_entry *entry,
                                            const struct cltailor_value *args,
                                            size_t arg_count);

// Makes the build cache hold the machine code of an entry's kernels on PoCL too, which compiles each of them again.
enum cltailor_status cltailor_entry_save_builds(const struct cltailor_entry *entry);

// Runs an entry, and waits until its results are complete and checked. The caller releases each array among them.
enum cltailor_status cltailor_entry_call(const struct cltailor_entry *entry,
                                         const struct cltailor_value *args,
                                         size_t arg_count,
                                         struct cltailor_value *results,
                                         size_t result_count);

// The same, with arrays of the caller's for some results. `arrays` has a handle or null for each of the first
// `array_count` results. The result in `results` is another handle to that memory, which the caller releases too.
//
// Such an array may overlap an argument, but not another of them. After a failure its contents are unspecified, unless
// it overlaps an argument: that one is written only once the program has succeeded.
enum cltailor_status cltailor_entry_call_into(const struct cltailor_entry *entry,
                                              const struct cltailor_value *args,
                                              size_t arg_count,
                                              struct cltailor_array *const *arrays,
                                              size_t array_count,
                                              struct cltailor_value *results,
                                              size_t result_count);

// Queues a call without waiting for its end.
enum cltailor_status cltailor_entry_enqueue(const struct cltailor_entry *entry,
                                            const struct cltailor_value *args,
                                            size_t arg_count,
                                            struct cltailor_pending **pending);

// The same, with arrays for some results, as in `cltailor_entry_call_into`. If the call fails later, reading such an
// array reports that, until it is overwritten.
enum cltailor_status cltailor_entry_enqueue_into(const struct cltailor_entry *entry,
                                                 const struct cltailor_value *args,
                                                 size_t arg_count,
                                                 struct cltailor_array *const *arrays,
                                                 size_t array_count,
                                                 struct cltailor_pending **pending);

// Gives an array result of a queued call, for later calls to use.
enum cltailor_status cltailor_pending_array(const struct cltailor_pending *pending,
                                            size_t result,
                                            struct cltailor_array **array);

// Gives a scalar result of a queued call as an array with no axes, which a later call takes for a scalar parameter. It
// does not wait.
enum cltailor_status cltailor_pending_scalar(const struct cltailor_pending *pending,
                                             size_t result,
                                             struct cltailor_array **array);

// Waits for a queued call, once, and reports its failure or that of a call that it depends on.
enum cltailor_status cltailor_pending_wait(const struct cltailor_pending *pending,
                                           struct cltailor_value *results,
                                           size_t result_count);

// The message of this thread's last failure, or an empty string. It is valid until the thread's next failure.
const char *cltailor_error_message(void);

// The library's version, such as "0.1.0".
const char *cltailor_version(void);

// Builds OpenCL C after the target's prelude, or takes it from the cache. `file_name` and `options` may be null.
enum cltailor_status cltailor_module_build(const struct cltailor_device *device,
                                           const char *file_name,
                                           const char *source,
                                           const char *options,
                                           struct cltailor_module **module);

// Gives one of a module's kernels.
enum cltailor_status cltailor_module_kernel(const struct cltailor_module *module,
                                            const char *name,
                                            struct cltailor_kernel **kernel);

// Queues one work-item for each point of an extent of 1 to 3 dimensions, rounded up to whole groups.
//
// With a null `group`, groups are shaped for the target. The kernel must ignore the work-items past the extent.
enum cltailor_status cltailor_kernel_launch(const struct cltailor_kernel *kernel,
                                            const size_t *extent,
                                            const size_t *group,
                                            size_t dimensions,
                                            const struct cltailor_value *args,
                                            size_t arg_count);

// Gives back a handle of any kind, or does nothing if it is null. What was made from it stays valid.
void cltailor_release(void *handle);

// Gives back a string that a function wrote to a `char **`, or does nothing if it is null.
void cltailor_string_free(char *string);

// Starts or stops timing a device's commands.
enum cltailor_status cltailor_device_set_profiling(const struct cltailor_device *device, bool on);

// Waits for the commands timed since the last profile was taken, and reports them.
enum cltailor_status cltailor_profile_take(const struct cltailor_device *device, struct cltailor_profile **profile);

// Counts a profile's rows.
enum cltailor_status cltailor_profile_count(const struct cltailor_profile *profile, size_t *count);

// Gives one row.
enum cltailor_status cltailor_profile_get(const struct cltailor_profile *profile,
                                          size_t index,
                                          struct cltailor_profile_row *row);

// Writes a profile as a table.
enum cltailor_status cltailor_profile_table(const struct cltailor_profile *profile, char **table);

// Writes a profile as a timeline in JSON, which Perfetto opens.
enum cltailor_status cltailor_profile_trace(const struct cltailor_profile *profile, char **json);

// Parses and checks a program in the kernel IR. Messages and profiles call it by `file_name`, which may be null.
enum cltailor_status cltailor_program_parse(const char *file_name,
                                            const char *source,
                                            struct cltailor_program **program);

// Opens what `cltailor build` wrote. Its program is checked and its code is made afresh, so it needs no trust.
enum cltailor_status cltailor_program_from_bundle(const void *data, size_t bytes, struct cltailor_program **program);

// Writes an entry's OpenCL C for the target in `options`. `name` may be null if there is one entry.
enum cltailor_status cltailor_program_emit(const struct cltailor_program *program,
                                           const char *name,
                                           const struct cltailor_options *options,
                                           char **source);

// Writes the choices behind that code, each with its reason.
enum cltailor_status cltailor_program_explain(const struct cltailor_program *program,
                                              const char *name,
                                              const struct cltailor_options *options,
                                              char **explanation);

// The target that a name stands for: a file, a catalog name or a device selector. Only a selector loads a driver.
enum cltailor_status cltailor_target_resolve(const char *name, struct cltailor_target **target);

// Reads a snapshot, or the output of the `clinfo` tool.
enum cltailor_status cltailor_target_parse(const char *snapshot, struct cltailor_target **target);

// Writes a target's snapshot.
enum cltailor_status cltailor_target_snapshot(const struct cltailor_target *target, char **snapshot);

// Gives a target's main parameters.
enum cltailor_status cltailor_target_describe(const struct cltailor_target *target, struct cltailor_target_info *info);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* CLTAILOR_H */
