//! What the verifier accepts and refuses.

use super::{Verdict, verify, verify_legal, verify_uniform};
use crate::Prim;
use crate::ScalarType::{Bool, F16, F32, I8, I32, I64, U32};
use crate::kernel::testing::kernel;
use crate::kernel::{Atomic, Builder, Intrinsic, Reg};

#[track_caller]
fn assert_refused(verdict: Verdict, rule: &str) {
    let problem = verdict.expect_err(rule);
    assert!(problem.contains(rule), "{problem}");
}

fn checked(build: impl FnOnce(&Builder)) -> Verdict {
    verify(&kernel(1, build))
}

#[test]
fn whatever_is_used_must_be_in_scope() {
    let after_its_block = checked(|b| {
        let x = b.scalar("x", F32);
        let (fragment, square) = b.fragment(|| x * x);
        b.place(&[], fragment);
        b.keep(square);
    });
    assert_refused(after_its_block, "outside its block");
    assert_refused(checked(|b| b.keep(b.symbol("never placed", b.index_ty()) + 1)), "has not declared");
    let in_a_routine = checked(|b| {
        let callers = b.scalar("x", F32);
        b.routine("f", false, || (Vec::new(), Vec::new(), vec![callers]));
    });
    assert_refused(in_a_routine, "has not declared");
    let twice = checked(|b| {
        let symbol = b.symbol("s", b.index_ty());
        b.place(&[(symbol, b.index(0)), (symbol, b.index(1))], b.fragment(|| ()).0);
    });
    assert_refused(twice, "declared twice");
    assert_refused(checked(|b| b.break_if(b.scalar("c", Bool))), "in no loop");
}

#[test]
fn operands_must_have_the_right_types() {
    assert_refused(checked(|b| _ = b.scalar("x", I32) + b.scalar("y", I64)), "add(x.0, y.1)");
    assert_refused(checked(|b| _ = b.scalar("x", I32).unary(Prim::Sqrt)), "do not fit the operation");
    assert_refused(checked(|b| _ = b.scalar("x", F32).bits_as(I64)), "do not fit the operation");
    assert_refused(checked(|b| b.return_if(b.iota(4).lt(b.extent("n")))), "not a scalar `bool`");
    assert_refused(checked(|b| b.for_range(b.index(0), b.scalar("n", I64), |_| ())), "bounds");
    assert_refused(checked(|b| b.input("x", I32).store(b.index(0), b.constant(1))), "read-only");
    assert_refused(checked(|b| b.output("y", I32).store(b.iota(4), b.constant(1))), "address");
    let call = checked(|b| {
        let routine = b.routine("f", false, || (vec![b.symbol("p", F32.into())], Vec::new(), Vec::new()));
        b.call(routine, &[b.constant(1)], &[]);
    });
    assert_refused(call, "does not fit its parameter");
}

#[test]
fn what_only_a_pass_can_make_printable_is_not_legal() {
    let legal = |build: fn(&Builder)| verify_legal(&kernel(1, build));
    assert_refused(legal(|b| _ = b.iota(4).lt(b.extent("n"))), "a mask");
    assert_refused(legal(|b| _ = b.scalar("x", F32).to(F16)), "a half");
    assert_refused(legal(|b| _ = b.scalar("x", I32) * 3), "may overflow");
    assert_refused(legal(|b| _ = b.scalar("x", I8) * 3), "on `int`");
    assert_refused(legal(|b| b.fail(0, b.constant(true), [b.index(0); 2])), "status block");
    assert_eq!(legal(|b| b.keep(b.extent("n") * 3)), Ok(()));
}

/// Groups of 128 with warps of 32.
fn uniform(build: impl FnOnce(&Builder)) -> Verdict {
    verify_uniform(&kernel(128, build), 32)
}

fn shuffle<'k>(value: Reg<'k>, lane: Reg<'k>) -> Reg<'k> {
    value.builder.collective(Intrinsic::Shuffle, &[value.to(U32), lane.to(U32)], U32.into())
}

const NOT_THE_GROUP: &str = "128 work-items must get here together";
const NOT_A_WARP: &str = "32 work-items must get here together";

#[test]
fn a_barrier_may_depend_on_what_the_group_shares() {
    let verdict = uniform(|b| {
        let rows = b.input("x", b.index_ty()).load(b.group_id());
        let shared = b.local("s", I32, 1u32);
        b.return_if(b.extent("n").lt(rows));
        b.times(rows, |row| {
            b.when(b.local_id().equals(0), || shared.store(b.index(0), row));
            b.times(b.local_id(), |step| b.break_if(step.equals(3)));
            b.barrier();
            b.break_if(shared.load(b.index(0)).equals(7));
        });
    });
    assert_eq!(verdict, Ok(()));
}

#[test]
fn a_barrier_may_not_depend_on_the_work_item() {
    assert_refused(uniform(|b| b.when(b.local_id().lt(b.extent("n")), || b.barrier())), NOT_THE_GROUP);
    assert_refused(uniform(|b| b.times(b.local_id(), |_| b.barrier())), NOT_THE_GROUP);
    let after_a_return = uniform(|b| {
        b.return_if(b.local_id().equals(0));
        b.barrier();
    });
    assert_refused(after_a_return, NOT_THE_GROUP);
    let on_an_atomic = uniform(|b| {
        let ticket = b.output("y", U32).atomic(Atomic::Load, b.index(0), &[]);
        b.when(ticket.equals(0), || b.barrier());
    });
    assert_refused(on_an_atomic, NOT_THE_GROUP);
    let group_of_one = kernel(1, |b| b.times(b.local_id(), |_| b.barrier()));
    assert_eq!(verify_uniform(&group_of_one, 32), Ok(()));
}

#[test]
fn leaving_a_loop_alone_spoils_its_earlier_barriers() {
    for leave in [Builder::break_if, Builder::return_if] {
        let verdict = uniform(|b| {
            b.repeat(|| {
                b.barrier();
                leave(b, b.local_id().equals(0));
            })
        });
        assert_refused(verdict, NOT_THE_GROUP);
    }
}

#[test]
fn divergence_passes_through_variables_and_private_arrays() {
    let through_a_later_assignment = uniform(|b| {
        let flag = b.var("flag", b.constant(false));
        b.times(b.extent("n"), |_| {
            b.when(flag.get(), || b.barrier());
            b.when(b.local_id().equals(0), || flag.set(b.constant(true)));
        });
    });
    assert_refused(through_a_later_assignment, NOT_THE_GROUP);
    let through_an_array = uniform(|b| {
        let own = b.private("own", b.index_ty(), 1u32);
        own.store(b.index(0), b.local_id());
        b.times(own.load(b.index(0)), |_| b.barrier());
    });
    assert_refused(through_an_array, NOT_THE_GROUP);
}

#[test]
fn a_shuffle_needs_only_its_warp() {
    let in_teams_of =
        |lanes: u32, act: fn(&Builder)| uniform(|b| b.when(b.local_id().div_rem(lanes).0.lt(b.extent("n")), || act(b)));
    let any_shuffle = |b: &Builder| _ = shuffle(b.local_id(), b.index(0));
    assert_eq!(in_teams_of(32, any_shuffle), Ok(()));
    assert_refused(in_teams_of(16, any_shuffle), NOT_A_WARP);
    assert_refused(in_teams_of(48, any_shuffle), NOT_A_WARP);
    assert_refused(in_teams_of(32, Builder::barrier), NOT_THE_GROUP);

    let on_lane = |lane: fn(&Builder) -> Reg<'_>| {
        uniform(|b| b.when(shuffle(b.local_id(), lane(b)).equals(0), || any_shuffle(b)))
    };
    assert_eq!(on_lane(|b| b.index(0)), Ok(()));
    assert_refused(on_lane(|b| b.local_id() ^ 1), NOT_A_WARP);
}

#[test]
fn lowering_may_vouch_for_a_condition() {
    let verdict = uniform(|b| b.when(b.local_id().lt(b.extent("n")).assume_uniform(), || b.barrier()));
    assert_eq!(verdict, Ok(()));
}

#[test]
fn a_routine_does_not_synchronize() {
    let verdict = uniform(|b| {
        b.routine("f", false, || {
            b.barrier();
            Default::default()
        });
    });
    assert_refused(verdict, "a routine has a barrier");
}
