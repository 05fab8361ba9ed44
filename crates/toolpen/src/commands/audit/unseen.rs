//! What a session's log cannot have seen, so that its silence is not read as proof.

use serde_json::Value;

const FILES: &str = "The files that commands opened. A command's paths and refusals are read from \
                     its text and its output, so a program that fails quietly leaves none.";
const FILES_UNDER_BROKER: &str = "The files that commands opened. Of the broker's refusals, only \
                                  those that a command was stopped by are logged.";
const ONE_PROGRAM: &str = "The commands that the program under `run` started, and its output.";
const TRAFFIC: &str = "What was sent through a tunnel: only hosts, ports and sizes are logged.";
const REFUSED_DIRECTLY: &str = "Attempts to connect that did not go through toolpen. The kernel \
                                refused them, and only an error message can show them.";
const HOST_NETWORK: &str = "Any connection of a command: it had the host's own network.";
const OPEN_PORTS: &str =
    "Connections to other addresses on the open ports, since this host enforced only ports.";
const UNKNOWN_NETWORK: &str = "Connections that did not go through toolpen.";
const OTHERS: &str = "What the agent did with tools that toolpen does not run.";

/// One sentence for each blind spot of the session with this first record and these events.
pub(super) fn blind_spots(start: &Value, events: &[Value]) -> Vec<&'static str> {
    let has_broker = start["guarantees"]["secret-masks"] == "broker";
    let mut found = vec![if has_broker { FILES_UNDER_BROKER } else { FILES }];
    if events.iter().any(|event| event["tool"] == "run") {
        found.push(ONE_PROGRAM);
    }
    found.push(match start["network"].as_str() {
        _ if start["backend"] == "local" => HOST_NETWORK,
        Some("host") => HOST_NETWORK,
        _ if start["missing"].get("network-addresses").is_some() => OPEN_PORTS,
        Some(_) => REFUSED_DIRECTLY,
        None => UNKNOWN_NETWORK,
    });
    if events.iter().any(|event| event["type"] == "connect") {
        found.push(TRAFFIC);
    }
    found.push(OTHERS);
    found
}
