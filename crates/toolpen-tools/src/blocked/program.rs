//! Explains a program whose output is not seen, from its arguments alone.

use toolpen_policy::{Denial, Guarantee, Policy};
use toolpen_sandbox::{Program, broker::Refusals};

use super::{attempt::Attempt, from_output::explain_under};
use crate::shell::{Context, Touches, add_command_paths, as_command};

/// What the policy refuses of the paths in the arguments, and in the script of a shell's `-c`: the
/// masked files, and the rest if the program `failed`. It must run inside the program's sandbox.
pub fn explain_program(
    program: &Program,
    failed: bool,
    refusals: Option<Refusals>,
    policy: &Policy,
    missing: &[Guarantee],
) -> Vec<Denial> {
    let (source, context, touches) = read(program);
    explain_under(
        &Attempt {
            source: &source,
            context: &context,
            touches: &touches,
            output: "",
            failed,
            refusals,
        },
        policy,
        missing,
    )
}

/// The words of a program's arguments, and of a shell's `-c`, that could be paths.
pub fn paths_of_program(program: &Program) -> Vec<String> {
    read(program).2.uses().map(|(path, _)| path.display().to_string()).collect()
}

fn read(program: &Program) -> (String, Context, Touches) {
    let source = as_command(program.command);
    let context = Context::new(program.cwd.to_owned(), program.env.iter().cloned().collect());
    let mut touches = Touches::default();
    add_command_paths(&source, &context, &mut touches);
    (source, context, touches)
}
