//! The calls for programs: `exec`, `read_bytes` and `write_bytes`.
//!
//! They pass through the same pipeline as a model's tools. This file only types their JSON, and
//! cuts long data into pieces.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use rustix::io::Errno;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use toolpen_context::RuleFile;
use toolpen_policy::Denial;
use toolpen_protocol::{
    programs::{
        EXEC, ExecArgs, ExecOutput, MAX_BYTES, PIECE_BYTES, READ_BYTES, ReadArgs, ReadOutput,
        UPLOAD, UploadArgs, UploadOutput, WRITE_BYTES, WriteArgs, WriteOutput,
    },
    to_object,
};

use crate::Session;

/// A program for [`Session::exec`] to run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Exec {
    /// The program, which is looked for on `PATH`, and its arguments. No shell reads them.
    pub argv: Vec<String>,
    /// By default, the directory in which the session began.
    pub cwd: Option<String>,
    /// Changes to the variables with which the session began. `None` unsets one.
    pub env: BTreeMap<String, Option<String>>,
    /// Up to 100 MiB.
    pub stdin: Vec<u8>,
    /// After this long, the program and all that it started are ended.
    pub timeout: Option<Duration>,
    /// The bytes that are kept of each stream: 10 MiB by default, and 32 MiB at most.
    pub max_output: Option<usize>,
    /// End the program when it prints more than that.
    pub end_on_overflow: bool,
    /// Send standard error to standard output.
    pub merge_stderr: bool,
}

impl Exec {
    /// With an empty input, and no timeout.
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// A program that has ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finished {
    /// -N if signal N ended it.
    pub exit_code: i32,
    /// Exactly what it printed, up to the limit.
    pub stdout: Vec<u8>,
    /// The same for standard error.
    pub stderr: Vec<u8>,
    /// Whether its timeout ended it.
    pub timed_out: bool,
    /// Whether a stream was longer than the limit.
    pub truncated: bool,
    /// What the policy stopped it from doing.
    pub blocked: Vec<Denial>,
    /// What came with the result.
    pub notes: Notes,
}

/// A file that was read.
#[derive(Debug)]
#[non_exhaustive]
pub struct FileBytes {
    /// Its exact content.
    pub data: Vec<u8>,
    /// What came with the result.
    pub notes: Notes,
}

/// What any result may carry. Each is said only once, so pass it on to the model.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Notes {
    /// The rule files of the folders that the call touched, if they are new to the session.
    pub rules: Vec<RuleFile>,
    /// Advice, which does not affect success.
    pub warnings: Vec<String>,
    /// News of background jobs.
    pub notifications: Vec<String>,
}

/// Why a call for programs failed.
#[derive(Debug, Default, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct CallError {
    /// What failed, and why.
    #[serde(rename = "error")]
    pub message: String,
    /// `EACCES` for a refusal. `None` if the session is over, or its log cannot be written.
    pub errno: Option<i32>,
    /// The file, program or directory that it is about.
    pub path: Option<PathBuf>,
    /// The policy's refusal, if that is the cause.
    pub denied: Option<Box<Denial>>,
    /// What came with the failure.
    #[serde(skip)]
    pub notes: Box<Notes>,
}

impl Session {
    /// Runs one program to its end. A policy that denies `terminal` denies this too.
    ///
    /// Nothing carries over to it from other calls, or from it. Dropping the future ends it.
    pub async fn exec(&self, exec: Exec) -> Result<Finished, CallError> {
        let mut exchange = Exchange { session: self, notes: Notes::default() };
        let (stdin_base64, upload) = exchange.send_ahead(&exec.stdin).await?;
        let Exec { argv, cwd, env, timeout, max_output, end_on_overflow, merge_stderr, .. } = exec;
        let timeout = timeout.map(|time| time.as_secs_f64());
        let args = ExecArgs {
            argv,
            cwd,
            env,
            stdin_base64,
            upload,
            timeout,
            max_output,
            end_on_overflow,
            merge_stderr,
        };
        let output: ExecOutput = exchange.ask(EXEC, args).await?;
        let ExecOutput { exit_code, timed_out, truncated, blocked, .. } = output;
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        decode(&output.stdout_base64, &mut stdout)?;
        decode(&output.stderr_base64, &mut stderr)?;
        let notes = exchange.notes;
        Ok(Finished { exit_code, stdout, stderr, timed_out, truncated, blocked, notes })
    }

    /// Reads a file of up to 100 MiB. A policy that denies `read_file` denies this too.
    ///
    /// A relative path starts in the directory in which the session began.
    pub async fn read_bytes(&self, path: &str) -> Result<FileBytes, CallError> {
        let mut exchange = Exchange { session: self, notes: Notes::default() };
        let (mut data, mut version) = (Vec::new(), None);
        while data.len() as u64 <= MAX_BYTES {
            let args = ReadArgs { path: path.to_owned(), offset: data.len() as u64, version };
            let piece: ReadOutput = exchange.ask(READ_BYTES, args).await?;
            decode(&piece.data_base64, &mut data)?;
            if piece.next_offset.is_none() || piece.data_base64.is_empty() {
                return Ok(FileBytes { data, notes: exchange.notes });
            }
            version = Some(piece.version);
        }
        Err(too_large())
    }

    /// Makes a file and its folders, or replaces its content at once, with up to 100 MiB.
    /// A policy that denies `write_file` denies this too.
    pub async fn write_bytes(&self, path: &str, data: &[u8]) -> Result<Notes, CallError> {
        let mut exchange = Exchange { session: self, notes: Notes::default() };
        let (data_base64, upload) = exchange.send_ahead(data).await?;
        let args = WriteArgs { path: path.to_owned(), data_base64, upload };
        let _: WriteOutput = exchange.ask(WRITE_BYTES, args).await?;
        Ok(exchange.notes)
    }
}

/// The requests that make up one call, and the notes that they have brought so far.
struct Exchange<'a> {
    session: &'a Session,
    notes: Notes,
}

impl Exchange<'_> {
    async fn ask<T: DeserializeOwned>(
        &mut self,
        name: &str,
        args: impl Serialize,
    ) -> Result<T, CallError> {
        let mut result = self.session.call_for_program(name, to_object(args).into()).await;
        self.notes.rules.extend(take::<Vec<RuleFile>>(&mut result, "rules").unwrap_or_default());
        self.notes.warnings.extend(take::<String>(&mut result, "_warning"));
        let notifications = take::<Vec<String>>(&mut result, "notifications");
        self.notes.notifications.extend(notifications.unwrap_or_default());
        if result["error"].is_string() {
            let error = serde_json::from_value(result).map_err(garbled)?;
            return Err(CallError { notes: std::mem::take(&mut self.notes).into(), ..error });
        }
        serde_json::from_value(result).map_err(garbled)
    }

    /// Short data as base64, or else the upload that holds it.
    async fn send_ahead(
        &mut self,
        data: &[u8],
    ) -> Result<(Option<String>, Option<u64>), CallError> {
        if data.len() as u64 > MAX_BYTES {
            return Err(too_large());
        }
        if data.len() <= PIECE_BYTES {
            return Ok(((!data.is_empty()).then(|| STANDARD.encode(data)), None));
        }
        let mut upload = None;
        for piece in data.chunks(PIECE_BYTES) {
            let args = UploadArgs { data_base64: STANDARD.encode(piece), upload };
            upload = Some(self.ask::<UploadOutput>(UPLOAD, args).await?.upload);
        }
        Ok((None, upload))
    }
}

fn take<T: DeserializeOwned>(result: &mut Value, key: &str) -> Option<T> {
    serde_json::from_value(result.get_mut(key)?.take()).ok()
}

fn decode(base64: &str, bytes: &mut Vec<u8>) -> Result<(), CallError> {
    STANDARD.decode_vec(base64, bytes).map_err(garbled)
}

fn too_large() -> CallError {
    let message = format!("the data is over the limit of {} MiB", MAX_BYTES >> 20);
    CallError { message, errno: Some(Errno::FBIG.raw_os_error()), ..CallError::default() }
}

fn garbled(cause: impl std::fmt::Display) -> CallError {
    CallError {
        message: format!("the worker's answer is garbled: {cause}"),
        ..CallError::default()
    }
}
