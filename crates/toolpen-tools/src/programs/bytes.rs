//! `read_bytes` and `write_bytes`: a file's exact content, under the file tools' own checks.

use std::{
    io::{Read, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    path::Path,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use rustix::io::Errno;
use toolpen_policy::resolve;
use toolpen_protocol::programs::{
    MAX_BYTES, PIECE_BYTES, READ_BYTES, ReadArgs, ReadOutput, WRITE_BYTES, WriteArgs, WriteOutput,
};

use super::{
    failure::{failure, invalid, of_access},
    input,
};
use crate::{
    call::Call,
    files::{Content, Edit, ReadableFile, open_for_read},
    outcome::{Failure, Outcome},
    tool::Tool,
};

pub(crate) struct ReadBytes;

impl Tool for ReadBytes {
    const NAME: &'static str = READ_BYTES;

    type Args = ReadArgs;
    type Output = ReadOutput;

    fn run(args: ReadArgs, call: &Call) -> Outcome<ReadOutput> {
        let path = call.absolute_from_start(&args.path);
        let file = open_for_read(&call.session.policy, &path);
        let touched =
            vec![file.as_ref().map_or_else(|_| resolve(&path), |it| it.real_path().into())];
        let file = file.map_err(|error| of_access(error, "read", &path));
        Outcome { result: file.and_then(|file| read_piece(file, &args, &path)), touched }
    }

    fn invalid(message: String) -> Failure {
        invalid(message)
    }
}

fn read_piece(file: ReadableFile, args: &ReadArgs, path: &Path) -> Result<ReadOutput, Failure> {
    let refused =
        |errno, why: &str| failure(errno, format!("cannot read {path:?}: {why}"), Some(path));
    let about = file.metadata();
    let size = about.len();
    let version = format!("{}-{size}-{}.{}", about.ino(), about.ctime(), about.ctime_nsec());
    if size > MAX_BYTES {
        let why = format!("it is over the limit of {} MiB", MAX_BYTES >> 20);
        return Err(refused(Errno::FBIG, &why));
    }
    if args.version.as_ref().is_some_and(|first| *first != version) {
        return Err(refused(Errno::STALE, "it changed between two pieces; read it again"));
    }
    let mut piece = Vec::with_capacity(usize::try_from(size).unwrap_or(0).min(PIECE_BYTES) + 1);
    let mut file = file.into_file();
    file.seek(SeekFrom::Start(args.offset))
        .and_then(|_| file.take(PIECE_BYTES as u64).read_to_end(&mut piece))
        .map_err(|error| of_access(error.into(), "read", path))?;
    let end = args.offset + piece.len() as u64;
    let next_offset = (piece.len() == PIECE_BYTES && end < size).then_some(end);
    Ok(ReadOutput { data_base64: STANDARD.encode(piece), size, version, next_offset })
}

pub(crate) struct WriteBytes;

impl Tool for WriteBytes {
    const NAME: &'static str = WRITE_BYTES;

    type Args = WriteArgs;
    type Output = WriteOutput;

    fn run(args: WriteArgs, call: &Call) -> Outcome<WriteOutput> {
        let path = call.absolute_from_start(&args.path);
        let staged = input::take(args.data_base64.as_deref(), args.upload, call);
        let edit = Edit::begin(call, &path);
        let real_path = edit.as_ref().map_or_else(|_| resolve(&path), |it| it.real_path().into());
        let result = staged.and_then(|staged| {
            let content = staged
                .as_ref()
                .map_or(Content::Bytes(&[]), |it| Content::File(&it.file, it.length));
            edit.and_then(|edit| edit.save(content, true))
                .map_err(|error| of_access(error, "write", &path))?;
            let resolved_path = real_path.to_string_lossy().into_owned();
            Ok(WriteOutput { bytes_written: content.len(), resolved_path })
        });
        Outcome { result, touched: vec![real_path] }
    }

    fn invalid(message: String) -> Failure {
        invalid(message)
    }
}
