//! The breadth-first search example: a dependent range, `filter` and `scatter` in a host loop.

use std::collections::VecDeque;

use cltailor::codegen::{HostArray, HostValue};
use fastrand::Rng;

use crate::harness::{Subject, call};

const BFS: &str = include_str!("../../examples/kernels/bfs.kir");

fn vector(items: &[i32]) -> HostValue {
    HostArray::from_slice(items).into()
}

fn arguments(graph: &[Vec<i32>], source: i64) -> [HostValue; 3] {
    let ends = graph.iter().scan(0, |end, edges| {
        *end += edges.len() as i32;
        Some(*end)
    });
    [vector(&Vec::from_iter([0].into_iter().chain(ends))), vector(&graph.concat()), source.into()]
}

fn distances(graph: &[Vec<i32>]) -> Vec<i32> {
    let (mut distance, mut queue) = (vec![-1; graph.len()], VecDeque::from([(0, 0)]));
    while let Some((node, steps)) = queue.pop_front() {
        if distance[node] < 0 {
            distance[node] = steps;
            queue.extend(graph[node].iter().map(|&next| (next as usize, steps + 1)));
        }
    }
    distance
}

#[test]
#[ignore = "it builds many kernels; `make sweep` runs it"]
fn distances_are_those_of_a_queue() {
    let mut rng = Rng::with_seed(4);
    let random = (0..6000).map(|_| (0..rng.usize(1..6)).map(|_| rng.i32(0..6000)).collect()).collect();
    let ring = (0..40).map(|node| vec![(node + 1) % 40; 2]).collect();
    let star = (0..3000).map(|node| if node == 0 { (0..2900).collect() } else { vec![] }).collect();
    let subject = Subject::new(BFS);
    for graph in [vec![vec![]], ring, star, random] {
        let args = arguments(&graph, 0);
        assert_eq!(subject.program.evaluate(None, &args).unwrap(), [vector(&distances(&graph))]);
        subject.check(&args);
    }
    for entry in &subject.entries {
        let failure = |graph: &[Vec<i32>], source| call(entry, &arguments(graph, source)).err().unwrap().to_string();
        assert!(failure(&[vec![]], 1).contains("the source is a node"));
        assert!(failure(&[vec![7]], 0).contains("index 7 is out of bounds"));
    }
}
