//! Merges each file's `[network]`, and refuses what would have no effect.

use super::{HostRule, Network, NetworkMode, settings::add_ports};
use crate::{
    PolicyError,
    document::{self, Mode},
    source::Source,
};

impl From<Mode> for NetworkMode {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::None => Self::None,
            Mode::Allowlist => Self::Allowlist,
            Mode::Host => Self::Host,
        }
    }
}

impl Network {
    pub(crate) fn merge(
        &mut self,
        section: document::Network,
        source: &Source,
    ) -> Result<(), PolicyError> {
        if let Some(mode) = section.mode {
            self.origin = Some(source.origin(mode.span()));
            self.mode = mode.into_inner().into();
        }
        for entry in &section.allow {
            let rule = HostRule::parse(source.written(entry))?;
            if self.mode != NetworkMode::Allowlist {
                let problem = format!("`allow` has no effect under the mode \"{}\"", self.mode);
                return Err(rule.origin.error(problem, "set `mode = \"allowlist\"` beside it"));
            }
            self.allow.push(rule);
        }
        add_ports(&mut self.host_ports, &self.publish, section.host_ports, source)?;
        add_ports(&mut self.publish, &self.host_ports, section.publish, source)
    }

    /// Drops the rules that a later file's mode has set aside. `place` is the file to edit.
    pub(crate) fn finish(&mut self, place: String) {
        self.place = place;
        if self.mode != NetworkMode::Allowlist {
            self.allow.clear();
        }
        if self.mode == NetworkMode::Host {
            self.host_ports.clear();
            self.publish.clear();
        }
    }
}
