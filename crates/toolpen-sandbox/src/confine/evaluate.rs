//! Runs a seccomp program as the kernel would, for the tests of the filters.

use libc::c_long;
use seccompiler::sock_filter;

use super::bpf::{AND, IF_ABOVE, IF_ANY_BIT, IF_AT_LEAST, IF_EQUAL, LOAD, RETURN};

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xC000_00B7;

/// Only seccompiler's programs have it.
const JUMP: u16 = 0x05;

/// The action for `call`. Arguments that are left out are zero.
pub(crate) fn evaluate(program: &[sock_filter], call: c_long, arguments: &[i64]) -> u32 {
    let mut data =
        [u32::try_from(call).unwrap(), ARCHITECTURE, 0, 0].map(u32::to_le_bytes).concat();
    data.extend(arguments.iter().flat_map(|argument| argument.to_le_bytes()));
    data.resize(64, 0);
    let (mut next, mut value) = (0, 0);
    loop {
        let sock_filter { code, jt, jf, k } = program[next];
        let jump = |holds| usize::from(if holds { jt } else { jf });
        next += 1;
        match code {
            LOAD => value = u32::from_le_bytes(data[k as usize..][..4].try_into().unwrap()),
            AND => value &= k,
            JUMP => next += k as usize,
            IF_EQUAL => next += jump(value == k),
            IF_ABOVE => next += jump(value > k),
            IF_AT_LEAST => next += jump(value >= k),
            IF_ANY_BIT => next += jump(value & k != 0),
            RETURN => return k,
            _ => panic!("unknown instruction {code:#x}"),
        }
    }
}
