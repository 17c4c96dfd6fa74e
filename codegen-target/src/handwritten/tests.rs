//! Layouts, packed bytes and the prelude, against clang.

use std::fmt::Write;
use std::process::Command;

use cltailor_clinfo::{Endianness, Target, catalog};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::*;
use crate::Scalar;
use crate::ScalarType::{self, *};

const TRIPLES: [(&str, Endianness, u32); 4] = [
    ("riscv32", Endianness::Little, 32),
    ("x86_64", Endianness::Little, 64),
    ("powerpc", Endianness::Big, 32),
    ("powerpc64", Endianness::Big, 64),
];

fn named(name: &str) -> Target {
    Target::from_catalog(name).unwrap()
}

fn machine(endianness: Endianness, address_bits: u32) -> Target {
    let mut target = named("nvidia-h100");
    (target.device.endianness, target.device.address_bits) = (endianness, address_bits);
    target
}

/// The object file, or clang's complaint.
fn compile(source: &str, triple: &str, stage: &str) -> Result<Vec<u8>, String> {
    let folder = tempfile::tempdir().unwrap();
    let (input, object) = (folder.path().join("test.cl"), folder.path().join("test.o"));
    std::fs::write(&input, source).unwrap();
    let mut clang = Command::new("clang");
    clang.args(["-cl-std=CL1.2", "-w", "-Xclang", "-cl-ext=+cl_khr_fp64,+cl_khr_fp16", "-target", triple, stage, "-o"]);
    let output = clang.arg(&object).arg(&input).output().expect("these tests need clang");
    if output.status.success() {
        Ok(std::fs::read(object).unwrap_or_default())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

/// A type before it is laid out.
#[derive(Clone, Debug)]
enum Shape {
    Leaf(Type),
    Array(Box<Shape>, usize),
    Struct(Vec<Shape>),
}

fn shapes() -> impl Strategy<Value = Shape> {
    let scalar = || prop::sample::select(&ScalarType::ALL[..]);
    let leaf = prop_oneof![
        4 => scalar().prop_map(Type::Scalar),
        4 => (scalar(), prop::sample::select(&[2, 3, 4, 8, 16][..])).prop_map(|(of, width)| Type::Vector(of, width)),
        1 => Just(Type::Size),
    ];
    let member = leaf.prop_map(Shape::Leaf).prop_recursive(3, 12, 4, |inner| {
        prop_oneof![
            (inner.clone(), 1..4usize).prop_map(|(element, length)| Shape::Array(Box::new(element), length)),
            prop::collection::vec(inner, 1..5).prop_map(Shape::Struct),
        ]
    });
    prop::collection::vec(member, 1..6).prop_map(Shape::Struct)
}

/// Lays out a shape, and adds each struct's declaration to `source` with assertions of what was computed.
fn declare(shape: &Shape, target: &Target, source: &mut String) -> Type {
    let parts = match shape {
        Shape::Leaf(leaf) => return leaf.clone(),
        Shape::Array(element, length) => return declare(element, target, source).array(*length),
        Shape::Struct(parts) => parts,
    };
    let members: Vec<_> =
        parts.iter().enumerate().map(|(at, part)| (format!("m{at}"), declare(part, target, source))).collect();
    let layout = Struct::new(format!("S{}", source.len()), members, target).unwrap();
    let (name, size, align) = (layout.name(), layout.size(), layout.align());
    source.push_str(&layout.declaration());
    writeln!(source, "_Static_assert(sizeof({name}) == {size} && __alignof__({name}) == {align}, \"\");").unwrap();
    for Member { name: member, offset, .. } in layout.members() {
        writeln!(source, "_Static_assert(__builtin_offsetof({name}, {member}) == {offset}, \"\");").unwrap();
    }
    assert_eq!(layout.members().iter().map(|member| member.size + member.padding).sum::<usize>(), size);
    layout.into()
}

/// A value whose neighbouring scalars differ, and its initializer in C.
fn sample(of: &Type, counter: &mut u64) -> (Value, String) {
    let parts: Vec<Type> = match of {
        Type::Scalar(_) | Type::Size => {
            *counter += 1;
            let (host, limit) =
                if let Type::Scalar(scalar) = of { (*scalar, u64::MAX) } else { (U64, u32::MAX.into()) };
            let number = counter.wrapping_mul(0x9e37_79b9_7f4a_7c15) & if host.is_float() { 0x3ff } else { limit };
            // Truth values alternate too: clang copies a repeated byte into the unused lane of a vector of 3.
            let scalar = Scalar::from_integer(host, if host == Bool { number & 1 } else { number }.into());
            let spelled = if host.is_only_for_storage() { scalar.bits().into() } else { scalar.to_integer() };
            return (scalar.into(), format!("{spelled}{}", if host == U64 { "UL" } else { "" }));
        }
        Type::Vector(scalar, width) => vec![Type::Scalar(*scalar); *width],
        Type::Array(element, length) => vec![(**element).clone(); *length],
        Type::Struct(layout) => layout.members().iter().map(|member| member.of.clone()).collect(),
    };
    let (values, texts): (Vec<Value>, Vec<String>) = parts.iter().map(|part| sample(part, counter)).unzip();
    (Value::List(values), format!("{{{}}}", texts.join(", ")))
}

#[test]
fn layouts_and_packed_bytes_are_clangs() {
    let mut runner = TestRunner::deterministic();
    for (triple, endianness, bits) in TRIPLES {
        let target = machine(endianness, bits);
        let (mut source, mut counter, mut packed) = (prelude(&target), 0, Vec::new());
        for case in 0..100 {
            let of = declare(&shapes().new_tree(&mut runner).unwrap().current(), &target, &mut source);
            let (value, initializer) = sample(&of, &mut counter);
            let Type::Struct(layout) = &of else { unreachable!() };
            writeln!(source, "constant {} value{case} = {initializer};", layout.name()).unwrap();
            let bytes = of.pack(&value, &target).unwrap();
            assert_eq!(of.unpack(&bytes, &target).unwrap(), value);
            packed.push(bytes);
        }
        let object = compile(&source, triple, "-c").unwrap();
        for (case, bytes) in packed.iter().enumerate() {
            assert!(object.windows(bytes.len()).any(|window| window == bytes), "value{case} for {triple}: {bytes:?}");
        }
    }
}

#[test]
fn structs_that_other_tools_got_wrong() {
    let target = named("nvidia-h100");
    let layout = |first: Type, second: Type| {
        let layout = Struct::new("S", [("a", first), ("b", second)], &target).unwrap();
        (layout.members()[1].offset, layout.members()[1].padding, layout.size())
    };
    assert_eq!(layout(Type::Vector(F32, 3), F32.into()), (16, 12, 32));
    assert_eq!(layout(I8.into(), F64.into()), (8, 0, 16));
    assert_eq!(layout(I32.into(), I8.into()), (4, 3, 8));
    assert_eq!(layout(Bool.into(), Bool.into()), (1, 0, 2));
}

#[test]
fn impossible_types_and_values_are_errors() {
    let small = named("broadcom-videocore-iv");
    let of = |member: Type| Struct::new("S", [("m", member)], &small);
    assert_eq!(of(Type::Vector(F32, 5)), Err(LayoutError::VectorWidth(5)));
    assert_eq!(of(Type::Size.array(0)), Err(LayoutError::Empty));
    assert_eq!(of(Type::Size.array(1 << 29)), Err(LayoutError::TooLarge(i32::MAX as usize)));
    assert_eq!(of((0..64).fold(Type::Size, |inner, _| inner.array(1))), Err(LayoutError::TooDeep));
    assert!(of(F64.into()).unwrap_err().to_string().contains("fp64"));
    assert!(matches!(Struct::new("S", [("a; int b", Type::Size)], &small), Err(LayoutError::BadName(_))));
    assert!(matches!(Struct::new("S", [("a", Type::Size), ("a", Type::Size)], &small), Err(LayoutError::Duplicate(_))));

    let sizes = Type::from(of(Type::Size.array(2)).unwrap());
    let error = sizes.pack(&[[1u64, 1 << 32]].into(), &small).unwrap_err();
    assert_eq!(error.to_string(), "value.m[1] is 4294967296u64, where the type has a u64 that fits u32");
    assert_eq!(sizes.unpack(&[0; 7], &small), Err(PackError::Length { expected: 8, found: 7 }));
    assert!(matches!(sizes.size(&named("nvidia-h100")), Err(LayoutError::OtherTarget(_))));
}

#[test]
fn every_prelude_compiles_with_the_targets_values() {
    for entry in catalog() {
        let mut target = entry.target();
        target.device.name.push_str(" \"\\ ??/ */ größe\n#error");
        let floats = target.preferred_width(cltailor_clinfo::NumberKind::Float);
        let checks = format!(
            "_Static_assert(sizeof(CLT_FLOAT_VECTOR) == 4 * {floats} && sizeof(CLT_INDEX) == sizeof(size_t), \"\");\n\
             _Static_assert(sizeof(CLT_DEVICE_NAME) == {} && CLT_CU_WIDTH <= CLT_MAX_GROUP_SIZE, \"\");\n",
            target.name().len() + 1
        );
        let triple = if target.address_bits() == 64 { "spir64" } else { "spir" };
        compile(&(prelude(&target) + &checks), triple, "-fsyntax-only").unwrap();
    }
    let complaint = compile(&prelude(&machine(Endianness::Big, 64)), "spir64", "-fsyntax-only").unwrap_err();
    assert!(complaint.contains("made for a big-endian device"), "{complaint}");
}

#[test]
fn geometries_cover_their_range_within_every_limit() {
    let ranges: [&[u64]; 7] = [&[0], &[1], &[1000], &[3, 5000], &[1920, 1080], &[7, 0], &[100, 100, 100]];
    for target in catalog().iter().map(|entry| entry.target()) {
        for (extents, limit) in ranges.into_iter().flat_map(|extents| [0, 12, 192, 4096].map(|limit| (extents, limit)))
        {
            let Geometry { global, local } = Geometry::cover_within(extents, limit, &target).unwrap();
            assert!(local.iter().product::<u64>() <= target.device.max_work_group_size.min(limit.max(1).into()));
            for (axis, &extent) in extents.iter().enumerate() {
                assert!(local[axis] <= target.group_limit_along(axis).into());
                assert_eq!(global[axis], extent.next_multiple_of(local[axis]));
            }
        }
        assert!(Geometry::fill(0, &target).is_empty());
        assert!(Geometry::fill(u64::MAX, &target).local[0] <= target.group_limit().into());
    }
    assert_eq!(Geometry::cover(&[1920, 1080], &named("nvidia-h100")).unwrap().local, [32, 8]);
    assert_eq!(Geometry::cover(&[1920, 1080], &named("apple-core-i7")).unwrap().local, [256, 1]);
    assert_eq!(Geometry::fill(1 << 30, &named("nvidia-h100")).groups(), [132 * 8]);
    let error = Geometry::cover(&[u32::MAX.into()], &named("broadcom-videocore-iv")).unwrap_err();
    assert!(error.to_string().contains("32-bit size_t of VideoCore IV GPU"), "{error}");
}
