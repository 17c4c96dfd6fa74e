//! Converting arrays for a device whose byte order is not the host's.

use cltailor_codegen_target::Element;

/// Reverses the byte order of every scalar in an array.
pub(crate) fn swap_bytes(element: &Element, bytes: &mut [u8]) {
    for one in bytes.chunks_exact_mut(element.bytes().max(1)) {
        let Element::Record(record) = element else {
            one.reverse();
            continue;
        };
        for field in &record.fields {
            let size = field.element.bytes() * field.shape.iter().product::<usize>();
            swap_bytes(&field.element, one.get_mut(field.offset..field.offset + size).unwrap_or_default());
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::Item;

    #[test]
    fn swapping_reverses_each_member_and_leaves_padding() {
        let mut bytes: Vec<u8> = (0..16).collect();
        super::swap_bytes(&crate::Vector3::<u16>::element(), &mut bytes);
        assert_eq!(bytes, [1, 0, 3, 2, 5, 4, 6, 7, 9, 8, 11, 10, 13, 12, 14, 15]);
    }
}
