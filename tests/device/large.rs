//! Counts around the limits of 32-bit indices.

use cltailor::runtime::{Error, args};

use crate::harness::{DEVICE, Subject};

const HALF: i64 = 1 << 31;

#[test]
fn reductions_count_past_32_bits() {
    let subject = Subject::new("entry f(from: i64, n: i64) -> (sum: i64) { reduce(+) i in from..from + n { i } }");
    // The third is the longest that 32-bit indices take, and with the fourth a stride would just wrap.
    let counts = [(HALF - 7, 1000), (i64::MIN, 1000), (0, HALF - (1 << 25) - 16), (0, HALF - 1), (0, 2 * HALF + 5)];
    for entry in &subject.entries {
        for (from, n) in counts {
            let (results, [wide_from, wide_n]) = (entry.call(args![from, n]).unwrap(), [from, n].map(i128::from));
            let wanted = wide_from * wide_n + wide_n * (wide_n - 1) / 2;
            assert_eq!(results.scalar::<i64>(0).unwrap(), wanted as i64, "{n} from {from}");
        }
    }
}

#[test]
fn an_array_is_longer_than_32_bit_indices() {
    let (len, fits) = (HALF as usize + 5, DEVICE.target().unwrap().max_alloc_bytes() > HALF as u64 + 256);
    let fill = Subject::new("entry fill(n: i64) -> (y: u8[n]) { map i in 0..n { u8(i) + 3 } }");
    let pick = Subject::new("entry pick(x: u8[n], at: i64[m]) -> (y: u8[m]) { map i in 0..m { x[at[i]] } }");
    for (fill, pick) in fill.entries.iter().zip(&pick.entries) {
        let results = match fill.call(args![len as i64]) {
            Err(Error::OutOfMemory { .. }) if !fits => continue,
            outcome => outcome.unwrap(),
        };
        assert!(results.variants().all(|(_, variant)| variant.ends_with("wide")));
        let (all, places) = (results.array::<u8>(0).unwrap(), [0, 1 << 30, HALF - 1, HALF, HALF + 4]);
        assert_eq!(pick.call(args![&all, &places]).unwrap().to_vec::<u8>(0).unwrap(), places.map(|at| (at + 3) as u8));
        let tail = all.slice(len - 4..).unwrap();
        assert_eq!(pick.call(args![&tail, &[3i64, 0]]).unwrap().to_vec::<u8>(0).unwrap(), [7, 4]);
    }
    DEVICE.empty_pool();
}
