//! Tuning that overrules the choice between two forms of the same statements.

use std::ops::ControlFlow;
use std::time::Duration;

use cltailor::codegen::{Options, Program, SizeClass, Tuned};
use cltailor::runtime::{Argument, Change, TuneOptions};

use crate::harness::{Subject, arguments, call, small_cpu};
use crate::support::open;

const CHAIN: &str = "entry f(x: i32[n, w]) -> (y: i32[n, w]) {
    let rows = map i in 0..n, j in 0..w { reduce(+) t in 0..9 { x[i, min(j + t, w - 1)] } };
    map i in 0..n, j in 0..w { reduce(+) t in 0..9 { rows[max(i - t, 0), j] } }
}";

const STEPS: &str = "entry f(x: i32[n, w]) -> (y: i32[n, w]) {
    var u = x;
    for t in 0..w / 16 { u = map i in 0..n, j in 0..w { u[max(i - 1, 0), j] + u[i, min(j + 1, w - 1)] }; }
    u
}";

const ROWS: &str = "entry f(x: i32[n, w]) -> (y: i32[n, w], totals: i32[w]) {
    let sums = map i in 0..n { reduce(+) j in 0..w { x[i, j] } };
    let y = map i in 0..n, j in 0..w { x[i, j] - sums[i] };
    (y, map j in 0..w { reduce(+) i in 0..n { y[i, j] * x[i, j] } })
}";

const SUBSTITUTION: &str = "entry f(l: i32[n, n], b: i32[n], unused: i32[w]) -> (x: i32[n]) {
    var x = b;
    for i in 0..n { x[i] = b[i] - reduce(+) j in 0..i { l[i, j] * x[j] }; }
    x
}";

#[test]
fn tuning_takes_or_avoids_a_form_within_its_sizes() {
    let (small, large) = (5, 1030);
    for (text, form) in
        [(CHAIN, "map2-tiles"), (STEPS, "map1-tiles"), (ROWS, "map1-by-rows"), (SUBSTITUTION, "loop1-block")]
    {
        let choice = |n: usize, is_taken| Tuned {
            sizes: SizeClass::around([("n".into(), n as i64)]),
            forms: [(form.into(), is_taken)].into(),
            ..Tuned::default()
        };
        let options = Options { tuned: vec![choice(small, true), choice(large, false)], ..Options::default() };
        let subject = Subject::on(text, &[small_cpu()], &options);
        assert_eq!(subject.entries[0].plan().unwrap().forms, [form]);

        let suffix = form.rsplit('-').next().unwrap();
        // The second and the last size lie outside the classes.
        for (n, is_taken) in [(small, true), (2 * small, false), (large, false), (large - 10, true)] {
            let args = arguments(&subject.program, &[("n", n), ("w", 64)]);
            subject.check(&args);
            let results = call(&subject.entries[0], &args).unwrap();
            assert_eq!(results.variants().any(|(launch, _)| launch.ends_with(suffix)), is_taken, "{form} at {n}");
        }
    }
}

#[test]
fn the_tuner_tries_the_other_side_of_a_choice_first() {
    let program = Program::parse(CHAIN).unwrap();
    let how = TuneOptions { budget: Duration::MAX, target: Some(small_cpu()) };
    for (n, takes_tiles) in [(5, false), (1030, true)] {
        let values = arguments(&program, &[("n", n), ("w", 64)]);
        let args = Vec::from_iter(values.iter().map(Argument::from));
        let mut first = None;
        let tuning = open().tune(&program, None, &Options::default(), &args, &how, |progress| {
            if let (Change::Form { is_taken }, Ok(_)) = (progress.trial.change, progress.trial.outcome) {
                first = Some((progress.trial.launch.to_owned(), is_taken));
            }
            ControlFlow::Break(())
        });
        assert_eq!((tuning.unwrap().tried, first), (1, Some(("map2-tiles".into(), !takes_tiles))));
    }
}
