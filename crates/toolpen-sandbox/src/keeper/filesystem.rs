//! Tells whether a scan and its mounts can be trusted on a folder's filesystem.
//!
//! A mask covers one name. That is enough only where a file has no second spelling, and where every
//! change passes through this kernel, so that inotify reports it.

use std::{collections::HashMap, ffi::OsString, fs::File, os::unix::ffi::OsStringExt};

use rustix::fs::{AtFlags, FileType, fstatfs, ioctl_getflags, statat};

/// The types that `statfs` gives for local filesystems, from `linux/magic.h`.
const LOCAL: [u32; 14] = [
    0xef53,      // ext2, ext3, ext4
    0x5846_5342, // XFS
    0x9123_683e, // Btrfs
    0xf2f5_2010, // F2FS
    0xca45_1a4e, // bcachefs
    0x2fc1_2fc1, // ZFS
    0x0102_1994, // tmpfs, devtmpfs
    0x8584_58f6, // ramfs
    0x794c_7630, // overlay
    0x7371_7368, // SquashFS
    0xe0f5_e1e2, // EROFS
    0x6265_6572, // sysfs
    0x6367_7270, // cgroup2
    0x1cd1,      // devpts
];
/// `FS_CASEFOLD_FL`, which ext4, F2FS, bcachefs and tmpfs set on single folders.
const FOLDS_CASE: u32 = 0x4000_0000;

/// The verdicts so far, by device.
#[derive(Default)]
pub(super) struct Filesystems(HashMap<u64, bool>);

impl Filesystems {
    pub(super) fn can_trust(
        &mut self,
        folder: &File,
        device: u64,
        entries: &[(OsString, FileType)],
    ) -> bool {
        if ioctl_getflags(folder).is_ok_and(|flags| flags.bits() & FOLDS_CASE != 0) {
            return false;
        }
        if let Some(verdict) = self.0.get(&device) {
            return *verdict;
        }
        let is_local = fstatfs(folder).is_ok_and(|it| LOCAL.map(i64::from).contains(&it.f_type));
        // XFS and ZFS can fold case throughout, and have no flag for it.
        let is_listed = |name: &OsString| entries.iter().any(|(listed, _)| listed == name);
        let mut other_spellings = entries.iter().map(|(name, _)| with_case_swapped(name));
        let Some(unlisted) = other_spellings.find(|name| !is_listed(name)) else { return is_local };
        let verdict = is_local && statat(folder, unlisted, AtFlags::SYMLINK_NOFOLLOW).is_err();
        self.0.insert(device, verdict);
        verdict
    }
}

fn with_case_swapped(name: &OsString) -> OsString {
    let swap = |byte: &u8| if byte.is_ascii_alphabetic() { byte ^ 0x20 } else { *byte };
    OsString::from_vec(name.as_encoded_bytes().iter().map(swap).collect())
}
