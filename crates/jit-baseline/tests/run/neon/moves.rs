//! The model of the rows that only move bits.

use cilica_jit_api::vector::neon::Neon::*;

use super::{Case, pack};

pub fn model(case: &Case) -> Option<u128> {
    let &Case { bits, immediate, .. } = case;
    let (count, lane) = (case.count(), |operand, index| case.unsigned(operand, bits, index));
    let of_both = |place| {
        let (operand, index) = case.of_both(place);
        lane(operand, index)
    };
    let each = |make: &dyn Fn(u32) -> i128| pack(bits, count, make);
    let reversed_within = |group: u32| each(&|at| lane(0, at ^ (group / bits - 1)));
    let look_up = |table, index: i128, otherwise| if index < 16 { lane(table, index as u32) } else { otherwise };
    Some(match case.row {
        Uzp1 => each(&|at| of_both(2 * at)),
        Uzp2 => each(&|at| of_both(2 * at + 1)),
        Zip1 => each(&|at| lane(at as usize % 2, at / 2)),
        Zip2 => each(&|at| lane(at as usize % 2, (count + at) / 2)),
        Trn1 => each(&|at| lane(at as usize % 2, at & !1)),
        Trn2 => each(&|at| lane(at as usize % 2, at | 1)),
        Rev16 => reversed_within(16),
        Rev32 => reversed_within(32),
        Rev64 => reversed_within(64),
        Ext => each(&|at| of_both(at + immediate)),
        Tbl => each(&|at| look_up(0, lane(1, at), 0)),
        Tbx => each(&|at| look_up(1, lane(2, at), lane(0, at))),
        Dup | DupLane | FromWord => each(&|_| lane(0, immediate)),
        Ins | InsLane => each(&|at| if at == immediate { lane(1, 0) } else { lane(0, at) }),
        Smov => (case.signed(0, bits, immediate) as u32).into(),
        Umov | UmovWord => lane(0, immediate) as u128,
        _ => return None,
    })
}
