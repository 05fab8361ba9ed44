//! The instructions of the seccomp programs that are written by hand.

use libc::c_long;
use seccompiler::sock_filter;

pub(crate) const LOAD: u16 = 0x20;
pub(crate) const AND: u16 = 0x54;
pub(crate) const IF_EQUAL: u16 = 0x15;
pub(crate) const IF_ABOVE: u16 = 0x25;
pub(crate) const IF_AT_LEAST: u16 = 0x35;
pub(crate) const IF_ANY_BIT: u16 = 0x45;
pub(crate) const RETURN: u16 = 0x06;

/// Its lower half, on a little-endian machine.
pub(crate) fn load_argument(index: u32) -> sock_filter {
    step(LOAD, 0, 0, 16 + 8 * index)
}

pub(crate) fn answer_if(test: u16, value: u32, action: u32) -> [sock_filter; 2] {
    [step(test, 0, 1, value), answer(action)]
}

pub(crate) fn answer(action: u32) -> sock_filter {
    step(RETURN, 0, 0, action)
}

pub(crate) fn step(code: u16, jt: u8, jf: u8, k: u32) -> sock_filter {
    sock_filter { code, jt, jf, k }
}

pub(crate) fn errno(code: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | code.unsigned_abs()
}

pub(crate) fn number(call: c_long) -> u32 {
    u32::try_from(call).unwrap_or(u32::MAX)
}
