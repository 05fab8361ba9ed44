//! How a call by name reaches a tool that runs in the worker.

use std::path::PathBuf;

use serde_json::Value;
use toolpen_protocol::Object;

use crate::{
    call::Call,
    programs::{Exec, ReadBytes, Upload, WriteBytes},
    tool::Tool,
    tools::{ExecuteCode, Patch, Process, ReadFile, SearchFiles, Terminal, WriteFile},
};

static TOOLS: [WorkerTool; 11] = [
    WorkerTool::of::<Terminal>(),
    WorkerTool::of::<Process>(),
    WorkerTool::of::<ReadFile>(),
    WorkerTool::of::<WriteFile>(),
    WorkerTool::of::<Patch>(),
    WorkerTool::of::<SearchFiles>(),
    WorkerTool::of::<ExecuteCode>(),
    WorkerTool::of::<Exec>(),
    WorkerTool::of::<ReadBytes>(),
    WorkerTool::of::<WriteBytes>(),
    WorkerTool::of::<Upload>(),
];

pub(crate) struct WorkerTool {
    name: &'static str,
    pub runs_programs: bool,
    pub run: fn(Object, &Call) -> (Object, Vec<PathBuf>),
}

impl WorkerTool {
    const fn of<T: Tool>() -> Self {
        Self { name: T::NAME, runs_programs: T::RUNS_PROGRAMS, run: run::<T> }
    }
}

pub(crate) fn find(name: &str) -> Option<&'static WorkerTool> {
    TOOLS.iter().find(|tool| tool.name == name)
}

fn run<T: Tool>(arguments: Object, call: &Call) -> (Object, Vec<PathBuf>) {
    match serde_json::from_value(Value::Object(arguments)) {
        Ok(arguments) => T::run(arguments, call).into_parts(),
        Err(error) => {
            let cause = error.to_string().replace('\n', "\\n");
            let failure = T::invalid(format!("{}: bad arguments: {cause}", T::NAME));
            (failure.into_keys(), Vec::new())
        }
    }
}
