//! Runs a seccomp program as the kernel would, for the tests of the filters.

use libc::c_long;
use seccompiler::sock_filter;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xC000_00B7;

pub(crate) const fn errno(code: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | code.unsigned_abs()
}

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
            0x20 => value = u32::from_le_bytes(data[k as usize..][..4].try_into().unwrap()),
            0x54 => value &= k,
            0x05 => next += k as usize,
            0x15 => next += jump(value == k),
            0x25 => next += jump(value > k),
            0x35 => next += jump(value >= k),
            0x45 => next += jump(value & k != 0),
            0x06 => return k,
            _ => panic!("unknown instruction {code:#x}"),
        }
    }
}
