//! Maps whose ranges the optimizer changes: flat ones that divide their index, and ones with a short axis.

use super::Generator;
use super::steps::Typed;
use super::types::{Size, Type};

/// Elements of the image `A` for the flat index `p`, which runs over `C` channels of each pixel.
const FLAT_READS: [&str; 7] = [
    "A[p / (C * W), p / C % W]",
    "A[p / C / W, max(p / C % W - 1, 0)]",
    "A[H - 1 - p / (C * W), p % (C * W) / C]",
    "A[p / C / W / 2, p / C % W / 2]",
    "A[p % H, p % W]",
    "[T(3), T(5), T(7), T(9)][p % C]",
    "T(p)",
];

/// Elements for the indices `y` and `x`, and `q` along an axis of length `C`. `B` has that axis too.
const LAYERED_READS: [&str; 6] = [
    "A[y, x]",
    "A[y, (x + i64([0u8, 1, 2, 5, 3, 1][q])) % W]",
    "B[q, min(y + i64([1u8, 0, 2, 0, 1, 3][q]), H - 1), x]",
    "B[C - 1 - q, y, x]",
    "(reduce(+) r in 0..C { B[r, y, x] * T(r + 1) })",
    "(if A[y, x] > 3 { B[q, y, x] } else { T(q) })",
];

impl Generator {
    pub fn relaid(&mut self) -> Typed {
        let (plane, of) = (self.plane(), self.integer_type());
        let (image, is_flat) = (self.input("image", of.into(), &plane), self.chance(50));
        let lengths: &[usize] = if is_flat { &[1, 1, 2, 3, 4] } else { &[2, 5, 6] };
        let channels = Size::constant(self.pick(lengths));
        let [h, w] = plane.clone();
        let (text, sizes) = if is_flat {
            let body = format!("p in 0..H * W * C {{ {} }}", self.mixture(&FLAT_READS));
            match self.rng.u32(..3) {
                0 => (format!("reduce(+) {body}"), vec![]),
                _ => (format!("reshape(map {body}, H, W, C)"), vec![h, w, channels.clone()]),
            }
        } else {
            let layers = self.input("layers", of.into(), &[channels.clone(), h.clone(), w.clone()]);
            let [first, second] = [(); 2].map(|()| self.mixture(&LAYERED_READS));
            let (ranges, sizes) = match self.chance(50) {
                true => ("q in 0..C, y in 0..H, x in 0..W", vec![channels.clone(), h, w]),
                false => ("y in 0..H, x in 0..W, q in 0..C", vec![h, w, channels.clone()]),
            };
            let text = format!(
                "{{ let {layers} = map q in 0..C, y in 0..H, x in 0..W {{ {first} }}; map {ranges} {{ {second} }} }}"
            );
            (text.replace('B', &layers), sizes)
        };
        let text = text.replace('A', &image).replace('C', &channels.text).replace('T', of.name());
        (text.replace('H', &plane[0].text).replace('W', &plane[1].text), Type::from(of).array(&sizes))
    }
}
