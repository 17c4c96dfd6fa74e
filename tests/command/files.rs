//! `.npy` files against NumPy's own, and PNG files.

use cltailor::codegen::{HostArray, ScalarType};
use png::{BitDepth, ColorType};

use crate::sandbox::{Sandbox, assert_has};

/// A program that returns its argument.
fn identity(element: &str, sizes: &str) -> String {
    format!("entry same(x: {element}{sizes}) -> (y: {element}{sizes}) {{ x }}")
}

#[test]
fn every_scalar_type_is_read_in_every_layout() {
    let params = ScalarType::ALL.map(|of| format!("x{of}: {of}[a, b, c]")).join(", ");
    let names = ScalarType::ALL.map(|of| format!("x{of}")).join(", ");
    let sandbox = Sandbox::new(&format!("entry same({params}) -> ({}) {{ ({names}) }}", params.replace('x', "y")));
    let prelude = "
        types = {'bool': 'b1'} | {f'{k}{b * 8}': f'{k}{b}' for k in 'iuf' for b in (1, 2, 4, 8) if (k, b) != ('f', 1)}
        data = np.random.default_rng(1).integers(0, 5, (3, 5, 7)) * 25
        bf16 = (data.astype('f4').view('u4') >> 16).astype('u2')
        layouts = {'plain': ('<', 'C', (1, 0)), 'big': ('>', 'C', (2, 0)), 'fortran': ('<', 'F', (3, 0)), 'both': ('>', 'F', (1, 0))}";
    sandbox.python(&format!(
        "{prelude}
        for layout, (order, axes, version) in layouts.items():
            for name, code in types.items():
                with open(f'{{layout}}-{{name}}.npy', 'wb') as file:
                    np.lib.format.write_array(file, data.astype(order + code, order=axes), version)
            with open(f'{{layout}}-bf16.npy', 'w+b') as file:
                np.lib.format.write_array(file, bf16.astype(order + 'u2', order=axes), version)
                file.seek(0)
                as_ml_dtypes_writes = file.read().replace(b'u2', b'V2', 1)
                file.seek(0)
                file.write(as_ml_dtypes_writes)"
    ));
    for layout in ["plain", "big", "fortran", "both"] {
        let args = ScalarType::ALL.map(|of| format!("x{of}=@{layout}-{of}.npy")).join(" ");
        sandbox.output(&format!("run p.kir --device host {args} --out {layout}"));
    }
    sandbox.python(&format!(
        "{prelude}
        for layout in layouts:
            np.testing.assert_array_equal(np.load(f'{{layout}}/ybf16.npy').view('u2'), bf16, strict=True)
            for name, code in types.items():
                np.testing.assert_array_equal(np.load(f'{{layout}}/y{{name}}.npy'), data.astype(code), strict=True)"
    ));
}

#[test]
fn fortran_order_is_right_across_chunks() {
    let sandbox = Sandbox::new("");
    sandbox.python(
        "
        for k, shape in enumerate([(701, 1, 803), (3, 200_003), (600_001, 2), (0, 4), (5, 7, 11, 1500)]):
            np.save(f'{k}.npy', np.asfortranarray(np.arange(np.prod(shape), dtype='>i8').reshape(shape)))",
    );
    let element = cltailor::codegen::Element::Scalar(ScalarType::I64);
    for k in 0..5 {
        let array = cltailor::npy::read(sandbox.read(&format!("{k}.npy")).as_slice(), &element).unwrap();
        let count = array.shape().iter().product::<usize>() as i64;
        assert!(array.to_vec::<i64>().unwrap().into_iter().eq(0..count), "{:?}", array.shape());
    }
}

const STRUCTS: &str =
    "struct Inner { flag: bool, größe: f64 } struct Body { tag: u8, at: f32[2, 3], parts: Inner[2], λ: f16 }";

#[test]
fn structs_are_read_with_any_padding_order_and_byte_order() {
    let sandbox = Sandbox::new(&format!("{STRUCTS} {}", identity("Body", "[h, w]")));
    sandbox.python(
        "
        import warnings
        warnings.simplefilter('ignore')
        def body(order, align):
            inner = np.dtype([('flag', '?'), ('größe', order + 'f8')], align=align)
            return [(('a title', 'tag'), 'u1'), ('at', order + 'f4', (2, 3)), ('parts', inner, (2,)), ('λ', order + 'f2')]
        rng = np.random.default_rng(2)
        at, size, flag = rng.random((4, 3, 2, 3)), rng.random((4, 3, 2)), rng.random((4, 3, 2)) < 0.5
        for k, dtype in enumerate([np.dtype(body('<', True), align=True), body('<', False), body('>', False)[::-1]]):
            x = np.zeros((4, 3), dtype, order='CCF'[k])
            x['tag'], x['at'], x['λ'] = np.arange(12).reshape(4, 3), at, 1.5
            x['parts']['größe'], x['parts']['flag'] = size, flag
            np.save(f'{k}.npy', x)",
    );
    for k in 0..3 {
        assert_eq!(sandbox.output(&format!("run p.kir --device host x=@{k}.npy --out {k}")), "y: Body[4, 3]\n");
        assert_eq!(sandbox.read(&format!("{k}/y.npy")), sandbox.read("0/y.npy"));
    }
    sandbox.python(
        "
        x, y = np.load('0.npy'), np.load('2/y.npy')
        assert x.dtype.itemsize == y.dtype.itemsize and x.dtype.names == y.dtype.names
        assert all((x[name] == y[name]).all() for name in x.dtype.names)",
    );
}

#[test]
fn a_single_struct_and_a_scalar_have_no_axes() {
    let sandbox = Sandbox::new(
        "struct Span { from: i16, größe: f64 }
         entry end(s: Span, k: f64) -> (t: Span, end: f64) { (Span(1i16, k), f64(s.from) + s.größe * k) }",
    );
    sandbox.python(
        "
        np.save('s.npy', np.array((3, 0.5), [('from', 'i2'), ('größe', 'f8')]))
        np.save('k.npy', np.array(4.0, '>f8'))",
    );
    assert_eq!(sandbox.output("run p.kir --device host s=@s.npy k=@k.npy --out ."), "t: Span\nend: f64 = 5.0\n");
    sandbox.python(
        "
        assert np.load('t.npy').shape == np.load('end.npy').shape == ()
        assert np.load('t.npy').item() == (1, 4.0) and np.load('end.npy') == 5.0",
    );
}

#[test]
fn complex_numbers_are_structs_of_two_floats_and_are_written_on_request() {
    let sandbox = Sandbox::new(
        "struct Z { re: f32, im: f32 } struct W { parts: f64[2] }
         entry conjugate(z: Z[h, w], v: W[h, w]) -> (y: Z[h, w], u: W[h, w], re: f32[h, w]) {
             (map i in 0..h, j in 0..w { Z(z[i, j].re, -z[i, j].im) }, v, z.re)
         }",
    );
    let data = "z = np.arange(6).reshape(2, 3) * (1 + 2j) + 0.5";
    sandbox.python(&format!(
        "
        {data}
        for name, order, axes in [('little', '<', 'C'), ('big', '>', 'F')]:
            for size in (8, 16):
                np.save(f'{{name}}{{size}}', z.astype(f'{{order}}c{{size}}', order=axes))"
    ));
    let run = "run p.kir --device host";
    sandbox.output(&format!("{run} z=@little8.npy v=@big16.npy --out fields"));
    sandbox.output(&format!("{run} z=@big8.npy v=@little16.npy --out complex --complex"));
    sandbox.python(&format!(
        "
        {data}
        np.testing.assert_array_equal(np.load('complex/y.npy'), z.conj().astype('c8'), strict=True)
        np.testing.assert_array_equal(np.load('complex/u.npy'), z, strict=True)
        np.testing.assert_array_equal(np.load('complex/re.npy'), z.real.astype('f4'), strict=True)
        assert (np.load('fields/y.npy')['im'] == -z.imag).all()
        assert (np.load('fields/u.npy')['parts'][..., 1] == z.imag).all()"
    ));
    sandbox.fails(&format!("{run} z=@big16.npy v=@big16.npy"), &["c16", "two f64", "{re: f32, im: f32}"]);
    sandbox.write("real.kir", identity("f32", "[n]"));
    sandbox.fails("run real.kir --device host x=[1] --out none --complex", &["--complex", "two floats"]);
}

#[test]
fn another_element_type_is_an_error_that_names_both() {
    let sandbox = Sandbox::new(&identity("f32", "[n]"));
    sandbox.write("s.kir", format!("struct P {{ a: i32, b: f32 }} {}", identity("P", "[n]")));
    sandbox.python(
        "
        for name, dtype in dict(double='f8', complex='c8', text='U3', other=[('a', 'i4'), ('c', 'f4')]).items():
            np.save(name, np.zeros(3, dtype))
        np.savez('many', np.zeros(3))",
    );
    let run = "run --device host";
    sandbox.fails(&format!("{run} p.kir x=@double.npy"), &["`x: f32[n]`", "double.npy", "holds f64, but f32"]);
    sandbox.fails(&format!("{run} p.kir x=@complex.npy"), &["c8", "f32"]);
    sandbox.fails(&format!("{run} p.kir x=@text.npy"), &["U3", "f32"]);
    sandbox.fails(&format!("{run} s.kir x=@other.npy"), &["{a: i32, c: f32}", "{a: i32, b: f32}"]);
    sandbox.fails(&format!("{run} p.kir x=@many.npz"), &[".npz"]);
    sandbox.fails(&format!("{run} p.kir x=@p.kir"), &["neither a .npy nor a PNG"]);
    sandbox.fails(&format!("{run} p.kir x=@absent.npy"), &["absent.npy"]);
}

#[test]
fn a_damaged_npy_file_is_an_error() {
    let array = HostArray::with_shape(&[2, 3], &[1u16, 2, 3, 4, 5, 6]).unwrap();
    let read = |file: &[u8]| cltailor::npy::read(file, array.element()).map_err(|error| error.to_string());
    let mut file = Vec::new();
    cltailor::npy::write(&mut file, &array).unwrap();
    for length in 0..file.len() {
        assert_has(&read(&file[..length]).unwrap_err(), &["cut short"]);
    }
    for (at, byte) in (0..file.len()).flat_map(|at| b"\0\xff9([')\\".map(|byte| (at, byte))) {
        let mut damaged = file.clone();
        damaged[at] = byte;
        assert!(read(&damaged).is_err() || read(&damaged).unwrap().bytes().len() <= 12);
    }
    let with_header =
        |text: &str| read(&[b"\x93NUMPY\x02\0", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat());
    assert_has(&with_header(&"[".repeat(100_000)).unwrap_err(), &["header is damaged"]);
    let huge = "{'descr': '<u2', 'fortran_order': False, 'shape': (4294967295, 4294967295)}";
    assert_has(&with_header(huge).unwrap_err(), &["does not fit in memory"]);
}

/// A PNG of one row of two pixels.
fn two_pixels(color: ColorType, depth: BitDepth, data: &[u8], transparent: Option<&[u8]>) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, 2, 1);
    encoder.set_color(color);
    encoder.set_depth(depth);
    if color == ColorType::Indexed {
        encoder.set_palette(&[1, 2, 3, 4, 5, 6][..]);
    }
    if let Some(transparent) = transparent {
        encoder.set_trns(transparent);
    }
    encoder.write_header().unwrap().write_image_data(data).unwrap();
    file
}

#[test]
fn a_png_is_as_stored_for_integers_and_scaled_for_floats() {
    use {BitDepth::*, ColorType::*};
    let grey = two_pixels(Grayscale, Eight, &[51, 255], None);
    let deep = two_pixels(Grayscale, Sixteen, &[1, 2, 255, 255], None);
    let short = two_pixels(Grayscale, Four, &[0x3f], None);
    let color = two_pixels(Rgb, Eight, &[1, 2, 3, 4, 5, 6], None);
    let sandbox = Sandbox::new("");
    let prepare = |file: &[u8], element, sizes| {
        sandbox.write("p.kir", identity(element, sizes));
        sandbox.write("x.png", file);
        "run p.kir --device host x=@x.png"
    };
    for (file, element, sizes, expected) in [
        (&grey, "u8", "[h, w]", "[1, 2] = [51, 255]"),
        (&grey, "f32", "[h, w]", "[1, 2] = [0.2, 1.0]"),
        (&grey, "i64", "[h, w, c]", "[1, 2, 1] = [51, 255]"),
        (&deep, "i32", "[h, w]", "[1, 2] = [258, 65535]"),
        (&short, "u8", "[h, w]", "[1, 2] = [3, 15]"),
        (&short, "f64", "[h, w]", "[1, 2] = [0.2, 1.0]"),
        (&color, "u8", "[h, w, 3]", "[1, 2, 3] = [1, 2, 3, 4, 5, 6]"),
        (&two_pixels(Grayscale, One, &[0x40], None), "bool", "[h, w]", "[1, 2] = [false, true]"),
        (&two_pixels(Grayscale, Eight, &[7, 8], Some(&[0, 7])), "u8", "[h, w]", "[1, 2] = [7, 8]"),
        (&two_pixels(Indexed, One, &[0x80], None), "u8", "[h, w, c]", "[1, 2, 3] = [4, 5, 6, 1, 2, 3]"),
        (&two_pixels(Indexed, One, &[0x80], Some(&[9])), "u8", "[h, w, c]", "[1, 2, 4] = [4, 5, 6, 255, 1, 2, 3, 9]"),
    ] {
        assert_eq!(sandbox.output(prepare(file, element, sizes)), format!("y: {element}{expected}\n"));
    }
    sandbox.fails(prepare(&deep, "u8", "[h, w]"), &["16-bit samples", "u8"]);
    sandbox.fails(prepare(&color, "f32", "[h, w]"), &["3 channels"]);
    sandbox.fails(prepare(&color[..50], "u8", "[h, w, c]"), &["x.png"]);
}

#[test]
fn results_are_saved_as_png() {
    let sandbox = Sandbox::new("");
    for (element, sizes, value, samples) in [
        ("f32", "[h, w]", "[[-1,0.2,nan,7]]", vec![0u16, 51, 0, 255]),
        ("i32", "[h, w]", "[[0,300]]", vec![0, 300]),
        ("u8", "[h, w, c]", "[[[1,2,3]]]", vec![1, 2, 3]),
    ] {
        sandbox.write("p.kir", identity(element, sizes));
        sandbox.output(&format!("run p.kir --device host x={value} --out . --png"));
        let image = cltailor::png::read(std::io::Cursor::new(sandbox.read("y.png")), ScalarType::U16).unwrap();
        assert_eq!(image.to_vec::<u16>().unwrap(), samples);
    }
    let before = sandbox.read("y.png");
    sandbox.write("p.kir", identity("i32", "[h, w]"));
    assert_has(&sandbox.exits(1, "run p.kir --device host x=[[-1]] --out . --png").1, &["y.png", "not -1"]);
    assert_eq!(sandbox.read("y.png"), before);
}
