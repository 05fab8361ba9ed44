//! The bytes that a call brings: in the call itself, or sent ahead in pieces by `upload`.

use std::io;

use base64::{Engine, engine::general_purpose::STANDARD};
use toolpen_protocol::programs::{MAX_BYTES, UPLOAD, UploadArgs, UploadOutput};

use super::failure::{errno_of, failure, invalid};
use crate::{
    call::Call,
    outcome::{Failure, Outcome},
    tool::Tool,
    uploads::Staged,
};

pub(crate) struct Upload;

impl Tool for Upload {
    const NAME: &'static str = UPLOAD;

    type Args = UploadArgs;
    type Output = UploadOutput;

    fn run(args: UploadArgs, call: &Call) -> Outcome<UploadOutput> {
        let add = |piece: Vec<u8>| call.session.uploads.add(args.upload, &piece).map_err(not_kept);
        let result = decode(&args.data_base64).and_then(add).map(|upload| UploadOutput { upload });
        Outcome { result, touched: Vec::new() }
    }

    fn invalid(message: String) -> Failure {
        invalid(message)
    }
}

/// `None` if the call brings nothing.
pub(super) fn take(
    base64: Option<&str>,
    upload: Option<u64>,
    call: &Call,
) -> Result<Option<Staged>, Failure> {
    let staged = match (base64, upload) {
        (None, None) => return Ok(None),
        (Some(text), None) => Staged::of(&decode(text)?),
        (None, Some(id)) => call.session.uploads.take(id),
        (Some(_), Some(_)) => return Err(invalid("send either the bytes or `upload`, not both")),
    };
    staged.map(Some).map_err(not_kept)
}

fn decode(base64: &str) -> Result<Vec<u8>, Failure> {
    STANDARD.decode(base64).map_err(|error| invalid(format!("the bytes are not base64: {error}")))
}

fn not_kept(error: io::Error) -> Failure {
    let message = match error.kind() {
        io::ErrorKind::FileTooLarge => {
            format!("the input is over the limit of {} MiB", MAX_BYTES >> 20)
        }
        _ => format!("cannot take the input: {error}"),
    };
    failure(errno_of(&error), message, None)
}
