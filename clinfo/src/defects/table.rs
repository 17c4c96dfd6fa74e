//! The table of drivers' known defects. A test keeps `docs/defects.md` equal to it.

use serde::{Deserialize, Serialize};

use super::Handling::{Corrected, Everywhere, Refused, WhereAffected};
use super::KnownDefect;
use crate::Driver;
use crate::target::derive::Maker;

/// Declares [`Defect`] from its rows, so that no defect can lack one.
macro_rules! defects {
    ($($variant:ident = $name:literal {
        devices: $devices:literal,
        affects: $affects:expr,
        symptom: $symptom:literal,
        evidence: $evidence:literal,
        handling: $handling:expr,
        remedy: $remedy:literal,
    })*) => {
        /// A way in which a driver or a device does not do what one would assume.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Defect {
            $(
                #[doc = concat!($devices, ": ", $symptom, ".")]
                #[serde(rename = $name)]
                $variant,
            )*
        }

        impl Defect {
            /// Every known defect.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in reports, snapshots and the manual.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// Its row of the table.
            pub fn row(self) -> &'static KnownDefect {
                match self {
                    $(Self::$variant => &KnownDefect {
                        devices: $devices,
                        symptom: $symptom,
                        evidence: $evidence,
                        remedy: $remedy,
                        handling: $handling,
                        affects: $affects,
                    },)*
                }
            }
        }
    };
}

defects! {
    // Devices that are refused.

    LoopsCutShort = "loops-cut-short" {
        devices: "llvmpipe before Mesa 25.0",
        affects: |it| it.driver == Driver::Mesa && it.is_named(&["llvmpipe"]) && it.is_before(25, 0),
        symptom: "it silently ends a kernel's loops after 65,535 iterations, which Mesa 25.0 mends",
        evidence: "On 22.3.6 a loop of 70,000 iterations gives a wrong result. The counter that ends it \
            (`LP_MAX_TGSI_LOOP_ITERATIONS`) is in builds up to 24.3.4, and not in 25.0.0.",
        handling: Refused,
        remedy: "The device is refused.",
    }
    BeforeOpenCl12 = "before-opencl-1.2" {
        devices: "OpenCL 1.0 and 1.1, as on Mesa's Clover",
        affects: |it| it.lacks_opencl(1, 2),
        symptom: "it stops short of OpenCL 1.2, which cltailor's kernels and calls need",
        evidence: "Clover reports OpenCL 1.1 on Radeons, and often cannot build a kernel at all.",
        handling: Refused,
        remedy: "The device is refused.",
    }

    // Compilers that make wrong code.

    NestedMinMax = "nested-min-max" {
        devices: "NVIDIA's driver",
        affects: |it| it.driver == Driver::Nvidia,
        symptom: "its compiler drops the negation in a nested integer `min` or `max`, as in `max(max(a, -b), c)`",
        evidence: "With driver 580 on an H100 or H200, a square matrix times a vector is wrong although its PTX is \
            right. For `sm_90` and `sm_100`, ptxas 13.0 fuses the two into one `VIMNMX3` that takes `b` itself. That \
            hits signed integers of 16 and 32 bits, and not unsigned or 64-bit ones, floats, or a `min` inside a \
            `max`. LLVM makes the pattern from other nests, and from comparisons that choose an operand.",
        handling: WhereAffected,
        remedy: "A signed `min`, `max`, `abs` or comparison that could be part of a nest has its operands and its \
            result passed through an identity in inline PTX, which ptxas removes only after it has fused instructions.",
    }
    NegatedShort = "negated-short" {
        devices: "NVIDIA's driver",
        affects: |it| it.driver == Driver::Nvidia,
        symptom: "its compiler takes the negation of the least `i16` to be positive",
        evidence: "Seen with driver 580 on an H200. Given `neg.s16`, ptxas 13.0 extends the sign first and then \
            negates all 32 bits.",
        handling: WhereAffected,
        remedy: "Arithmetic that gives an `i16` is done in 32 bits, behind the same identity.",
    }
    VectorBuiltInsMixLanes = "vector-built-ins-mix-lanes" {
        devices: "PoCL on a CPU",
        affects: |it| it.driver == Driver::Pocl && !it.is_gpu(),
        symptom: "a special value in one lane of a vector built-in can spoil another lane",
        evidence: "On PoCL 3.1, 5 and 7, an `f32` of 10^7 in one lane of `sin`, `cos` or `tan` spoils the small \
            angles beside it. With AVX-512, a zero, a subnormal, an infinity or a NaN spoils `f64` `pow` on PoCL 3.1 \
            and 5, and on PoCL 5 such lanes can keep `fmod` from ending.",
        handling: Everywhere,
        remedy: "A vector built-in gets only normal, finite numbers and moderate angles. The other lanes are \
            computed one at a time.",
    }
    SkippedBarriers = "skipped-barriers" {
        devices: "PoCL on a CPU",
        affects: |it| it.driver == Driver::Pocl && !it.is_gpu(),
        symptom: "if a group can skip some barriers, the code that follows them may be compiled wrongly",
        evidence: "On PoCL 3.1 a `hist` that may return early read past its tables and crashed, and a `scan` of a \
            constant length wrote past its result. On PoCL 5 a `filter` with barriers in two successive loops lost elements.",
        handling: WhereAffected,
        remedy: "A barrier follows each loop or branch that has one inside, and ends such a kernel and \
            such a loop's body.",
    }
    RepeatedLoads = "repeated-loads" {
        devices: "PoCL 7 on a CPU",
        affects: |it| it.driver == Driver::Pocl && !it.is_gpu() && it.is_of_series(7),
        symptom: "where a loaded value is used after a barrier or in a later loop, its compiler may load it again, \
            although the memory has been written since",
        evidence: "On 7.1, `x = a[i]; a[i] = 5;` and then a loop that uses `x` sees 5, also in a group of one, and a \
            radix sort for GPUs writes out of bounds. Both are right with `POCL_PREGION_VALUE_REMAT=0`. PoCL's pull \
            request 2269 describes it.",
        handling: WhereAffected,
        remedy: "Each kernel starts with a loop that is never entered, and has a barrier and two exits. That makes \
            PoCL compile the kernel by its other method (`cbs`), which does not repeat loads.",
    }
    NarrowedRotation = "narrowed-rotation" {
        devices: "PoCL",
        affects: |it| it.driver == Driver::Pocl,
        symptom: "its compiler aborts on a rotation of 16 bits whose count comes from 8",
        evidence: "On PoCL 3.1 and 5, scalar code for `rotate(u16(x), u16(x))` with a `u8` ends the process with \
            LLVM's `DestTy too big for Trunc`. PoCL 7 builds it.",
        handling: Everywhere,
        remedy: "A right shift of a 16-bit scalar, or by a count that is masked for a narrower type, is done in two steps.",
    }
    AbsOfLeastInteger = "abs-of-least-integer" {
        devices: "PoCL",
        affects: |it| it.driver == Driver::Pocl,
        symptom: "its compiler takes `abs` of the least integer to be below the sign bit",
        evidence: "Seen on PoCL 5, against the evaluator.",
        handling: Everywhere,
        remedy: "Integer `abs` is printed as `max(x, -x)`.",
    }
    ShuffleInTinyGroups = "shuffle-in-tiny-groups" {
        devices: "PoCL with sub-groups",
        affects: |it| it.driver == Driver::Pocl && it.device.lists_extension("cl_intel_subgroups"),
        symptom: "it cannot link a shuffle in a group of one or two, and aborts the process",
        evidence: "Seen on PoCL 5.",
        handling: Everywhere,
        remedy: "Sub-groups are used only from four lanes.",
    }
    MisreadsOptimizedCode = "misreads-optimized-code" {
        devices: "Oclgrind",
        affects: |it| it.driver == Driver::Oclgrind,
        symptom: "it misreads some of what its own optimizer makes",
        evidence: "On 21.10, kernels that are right without optimization give wrong values with it.",
        handling: WhereAffected,
        remedy: "Every program is built with `-cl-opt-disable`.",
    }

    // Arithmetic and images.

    RoundsTowardZero = "rounds-toward-zero" {
        devices: "Embedded devices without rounding to nearest, such as VideoCore IV",
        affects: |it| it.may_round_toward_zero(),
        symptom: "its float arithmetic rounds toward zero",
        evidence: "The embedded profile allows it, and VC4CL reports it.",
        handling: WhereAffected,
        remedy: "No index or whole number is found by adding a large constant.",
    }
    NoFloatFiltering = "no-float-filtering" {
        devices: "The embedded profile before OpenCL 2.0",
        affects: |it| it.is_embedded_before_opencl_2(),
        symptom: "linear filtering of a float image is undefined on it",
        evidence: "The OpenCL specification, in its chapter on the embedded profile.",
        handling: WhereAffected,
        remedy: "`sample` interpolates in the kernel, with fast math too.",
    }

    // Descriptions that mislead.

    LocalMemoryReportedAsGlobal = "local-memory-reported-as-global" {
        devices: "Mesa on GPUs by AMD, Apple, Intel, NVIDIA and Qualcomm",
        affects: |it| {
            it.driver == Driver::Mesa
                && it.device.dedicated_local_mem == Some(false)
                && it.is_made_by(&[Maker::Amd, Maker::Apple, Maker::Intel, Maker::Nvidia, Maker::Qualcomm])
        },
        symptom: "it reports its local memory as a part of global memory",
        evidence: "rusticl answers `CL_GLOBAL` for every device, where these makers' drivers answer `CL_LOCAL`.",
        handling: Corrected,
        remedy: "Local memory counts as dedicated, so tiles are used.",
    }
    CacheNotReported = "cache-not-reported" {
        devices: "GPUs on Mesa and on Apple's driver",
        affects: |it| {
            matches!(it.driver, Driver::Mesa | Driver::Apple) && it.is_gpu() && it.device.cache_bytes == Some(0)
        },
        symptom: "it reports no cache although it has one",
        evidence: "`clinfo` shows a cache of type `None` for a Radeon RX 6700 XT on rusticl, and for Apple's M1.",
        handling: Corrected,
        remedy: "It counts as having a cache of unknown size, so exact samples come from a buffer.",
    }
    SlowFma = "slow-fma" {
        devices: "Most AMD GPUs before gfx9, such as gfx803",
        affects: |it| it.is_gcn_with_slow_fma(),
        symptom: "its fused multiply-add is several times slower than a multiplication",
        evidence: "`CL_FP_FMA` means only that it is supported. AMD's device library avoids it on these chips.",
        handling: Corrected,
        remedy: "Multiply-adds are not fused.",
    }
    PermuteWithinHalfWave = "permute-within-half-wave" {
        devices: "AMD's RDNA with wavefronts of 64",
        affects: |it| it.is_rdna_in_wave64(),
        symptom: "`ds_bpermute` stays within each half of a wavefront",
        evidence: "LLVM's AMDGPU back end (`supportsWaveWideBPermute`), for gfx10 and gfx11.",
        handling: Corrected,
        remedy: "Lanes exchange values through local memory.",
    }
    SixteenNarrowRegisters = "sixteen-narrow-registers" {
        devices: "x86 CPUs that report vectors of 128 bits",
        affects: |it| it.is_x86_without_avx(),
        symptom: "it has 16 vector registers, where an Arm CPU of the same width has 32",
        evidence: "x86-64 has `xmm0` to `xmm15` until AVX-512, and OpenCL has no query for that.",
        handling: Corrected,
        remedy: "Register tiles are sized for 16.",
    }

    // Limits that bind sooner than one would assume.

    FewConstantVariables = "few-constant-variables" {
        devices: "NVIDIA's and Qualcomm's drivers",
        affects: |it| matches!(it.driver, Driver::Nvidia | Driver::Qualcomm),
        symptom: "a kernel may have only 64 KiB of constant memory, in 8 or 9 variables",
        evidence: "They report those limits, and a build that passes them fails.",
        handling: Everywhere,
        remedy: "Tables past the target's limits are uploaded as buffers.",
    }
    SmallThreadStacks = "small-thread-stacks" {
        devices: "PoCL on a CPU",
        affects: |it| it.driver == Driver::Pocl && !it.is_gpu(),
        symptom: "kernels run on threads with the default stack, and overflow it without an error",
        evidence: "That stack has 2 MiB under `ulimit -s unlimited`, 512 KiB on macOS and 128 KiB on musl.",
        handling: Everywhere,
        remedy: "A kernel's private arrays have one budget together, and the rest go to global memory.",
    }
    Watchdog = "watchdog" {
        devices: "Any GPU that may drive a display",
        affects: |it| it.device.kernel_timeout.unwrap_or(it.is_gpu()),
        symptom: "the system may reset it during a long launch",
        evidence: "Windows does so after 2 seconds. Only NVIDIA's driver tells whether there is a watchdog.",
        handling: WhereAffected,
        remedy: "Each group has a bounded share of the work, and long launches are cut into pieces.",
    }

    // Calls that do not do what they say.

    FinishHidesFailure = "finish-hides-failure" {
        devices: "AMD's driver, and any other but NVIDIA's",
        affects: |it| it.driver != Driver::Nvidia,
        symptom: "`clFinish` may succeed after a command has failed",
        evidence: "`cl_execute.cpp` in ROCm's clr: the failure shows only in the command's own event. OpenCL allows \
            that, and only NVIDIA's driver is known to fail the wait.",
        handling: WhereAffected,
        remedy: "Every command has an event, which is read before anything computed from it is handed out.",
    }
    ResetGoesUnreported = "reset-goes-unreported" {
        devices: "GPUs on AMD's drivers other than ROCm for Linux, as on Windows",
        affects: |it| {
            let is_rocm_for_linux = it.device.driver_version.as_deref().is_some_and(|version| version.contains("(HSA"));
            it.driver == Driver::Amd && it.is_gpu() && !is_rocm_for_linux
        },
        symptom: "after a reset its waits and its events may all still report success",
        evidence: "`palvirtual.cpp` in ROCm's clr, where a submission that fails is only logged.",
        handling: WhereAffected,
        remedy: "After each wait, a new value is written on the device and read back.",
    }
    FinishSkipsFlushedCommands = "finish-skips-flushed-commands" {
        devices: "Mesa",
        affects: |it| it.driver == Driver::Mesa,
        symptom: "`clFinish` may not wait for commands that were already flushed",
        evidence: "Seen on rusticl 22.3.",
        handling: WhereAffected,
        remedy: "A marker is queued and waited for first.",
    }
    RefusesKernelsLate = "refuses-kernels-late" {
        devices: "Apple's and Arm's drivers",
        affects: |it| matches!(it.driver, Driver::Apple | Driver::Arm),
        symptom: "it may build a kernel, and then refuse it in `clCreateKernel` or at the enqueue",
        evidence: "hashcat's issue 4210 on Apple silicon, and OpenCV's issue 13108 on Mali.",
        handling: Everywhere,
        remedy: "A refusal at any step falls to the next variant.",
    }
    KernelGroupLimitTooLow = "kernel-group-limit-too-low" {
        devices: "NVIDIA's driver",
        affects: |it| it.driver == Driver::Nvidia,
        symptom: "it can report a group limit of 256 whatever the kernel",
        evidence: "On an H100, such kernels run in the larger groups that they require.",
        handling: WhereAffected,
        remedy: "A kernel's own limit is not consulted.",
    }
    LargeFillHangs = "large-fill-hangs" {
        devices: "NVIDIA's driver",
        affects: |it| it.driver == Driver::Nvidia,
        symptom: "a fill of 2 GiB or more hangs",
        evidence: "PyOpenCL's issue 395. On an H100 a fill just below that size ends, and one just above does not.",
        handling: Everywhere,
        remedy: "Buffers are filled in pieces of at most 256 MiB.",
    }
    ProfileInMachTicks = "profile-in-mach-ticks" {
        devices: "Apple's driver on Apple silicon",
        affects: |it| it.driver == Driver::Apple && it.is_named(&["apple"]),
        symptom: "its profile times are Mach ticks and not nanoseconds",
        evidence: "OpenMM's issue 2489.",
        handling: WhereAffected,
        remedy: "The unit is measured against the host's clock. Times are converted, or else reported as unavailable.",
    }
    HostBuffersMayNotOverlap = "host-buffers-may-not-overlap" {
        devices: "Any CPU device",
        affects: |it| !it.is_gpu(),
        symptom: "commands are undefined if the host memory of two buffers overlaps",
        evidence: "The OpenCL specification, on `CL_MEM_USE_HOST_PTR`.",
        handling: Everywhere,
        remedy: "Slices of one call that overlap share a buffer. Memory that another buffer lies over is copied.",
    }
    BinaryCompilesAgain = "binary-compiles-again" {
        devices: "PoCL",
        affects: |it| it.driver == Driver::Pocl,
        symptom: "it compiles once more when asked for a binary, which lacks the code of later launches",
        evidence: "It makes machine code only at a kernel's first launch.",
        handling: WhereAffected,
        remedy: "Programs are cached as source, which PoCL then finds in its own cache.",
    }
    CompilesEachLauncher = "compiles-each-launcher" {
        devices: "PoCL on a CPU",
        affects: |it| it.driver == Driver::Pocl && !it.is_gpu(),
        symptom: "it copies a kernel into each function that launches it, and compiles every copy",
        evidence: "PoCL 3.1 makes machine code for a kernel three times, and PoCL 5 twice.",
        handling: WhereAffected,
        remedy: "The body of a kernel that runs in groups of one is a function that is not inlined.",
    }
    LinksEachKernel = "links-each-kernel" {
        devices: "PoCL before 7 on a CPU",
        affects: |it| it.driver == Driver::Pocl && !it.is_gpu() && it.is_before(7, 0),
        symptom: "it makes a shared library of each kernel that is launched, and runs the linker for each",
        evidence: "With Debian's PoCL 3.1 that takes 25 ms for a kernel of one line.",
        handling: WhereAffected,
        remedy: "The generated kernels of a program are launched through one kernel that calls them.",
    }
    ParsesWholeHeader = "parses-whole-header" {
        devices: "PoCL 3 and later on a CPU",
        affects: |it| it.driver == Driver::Pocl && !it.is_gpu() && !it.is_before(3, 0),
        symptom: "it reads the declarations of all built-in functions for each program, even one that it has cached",
        evidence: "On PoCL 3.1, 5 and 7 that takes ten times as long as the rest of a small kernel's build.",
        handling: WhereAffected,
        remedy: "The header is skipped, and a generated program declares the built-ins that it names.",
    }
    CacheIgnoresHeaders = "cache-ignores-headers" {
        devices: "Mesa",
        affects: |it| it.driver == Driver::Mesa,
        symptom: "its own build cache does not see that an included file has changed",
        evidence: "Seen on rusticl 22.3.",
        handling: Everywhere,
        remedy: "Source that may include files gets a comment that differs at each build.",
    }
}
