//! `[limits]`: how much a sandbox may take.

use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::{
    Denial, Origin, PolicyError, document, floor::FloorSetting, refusal::Refusal, source::Source,
};

/// Less would not hold a shell and the programs of one command.
const LEAST_MEMORY: u64 = 32 << 20;
const LEAST_STORAGE: u64 = 1 << 20;
const LEAST_PROCESSES: u64 = 8;
const MOST_PROCESSES: u64 = 4_000_000;

/// The limits that a policy sets. Without one, the host's own apply.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes of memory, for all processes together.
    pub memory: Option<Limit>,
    /// Processes and threads at once.
    pub processes: Option<Limit>,
    /// Bytes in the private `/tmp`, home and `/dev/shm`.
    pub storage: Option<Limit>,
}

/// One limit.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Limit {
    /// In bytes, or a count.
    pub value: u64,
    key: String,
    written: String,
    /// Where it was set.
    pub origin: Origin,
    #[serde(default)]
    is_from_floor: bool,
}

impl Limit {
    /// The entry for `blocked`, when this limit has stopped a command.
    pub fn reached(&self) -> Denial {
        let Self { key, written, origin, .. } = self;
        if self.is_from_floor {
            let setting = format!("limits.{key} = {written}");
            let denial = Denial::from(Refusal::by_floor("exceed", key, setting, origin));
            return Denial { remedy: format!("use less; {}", denial.remedy), ..denial };
        }
        Denial {
            access: "exceed".to_owned(),
            target: key.clone(),
            rule: format!("limits.{key} = {written} ({origin})"),
            remedy: format!("use less, or the user can raise `{key}` under [limits] at {origin}"),
        }
    }
}

impl Limits {
    /// Keeps each limit at or below a floor's, and says which of the policy's own that lowers.
    pub(crate) fn lower_to(&mut self, most: Self) -> Vec<String> {
        // Unset, storage follows memory, and the floor's may be more than that.
        let inherited = self.memory.as_ref().filter(|_| self.storage.is_none());
        let storage = most.storage.filter(|most| inherited.is_none_or(|it| it.value >= most.value));
        let mut said = Vec::new();
        for (own, most) in [
            (&mut self.memory, most.memory),
            (&mut self.processes, most.processes),
            (&mut self.storage, storage),
        ] {
            let Some(most) =
                most.filter(|most| own.as_ref().is_none_or(|it| it.value >= most.value))
            else {
                continue;
            };
            said.extend(own.iter().filter(|own| own.value > most.value).map(|own| {
                let Limit { key, written, origin, .. } = own;
                let (by, to) = (&most.origin, &most.written);
                format!("the floor ({by}) lowers limits.{key} = {written} ({origin}) to {to}")
            }));
            *own = Some(Limit { is_from_floor: true, ..most });
        }
        said
    }

    pub(crate) fn as_floor_settings(&self) -> impl Iterator<Item = FloorSetting> {
        [&self.memory, &self.processes, &self.storage].into_iter().flatten().map(|limit| {
            let (name, value) = (format!("limits.{}", limit.key), limit.written.replace('"', ""));
            FloorSetting { name, value, origin: limit.origin.clone() }
        })
    }

    pub(crate) fn merge(
        &mut self,
        limits: document::Limits,
        source: &Source,
    ) -> Result<(), PolicyError> {
        let size = |key: &str, text: Spanned<String>, least: u64| {
            let (origin, written) = (source.origin(text.span()), format!("{:?}", text.get_ref()));
            match bytes(text.get_ref()).filter(|value| *value >= least) {
                Some(value) => {
                    Ok(Limit { value, key: key.to_owned(), written, origin, is_from_floor: false })
                }
                None => Err(origin.error(
                    format!("{key} = {written} cannot be used"),
                    format!(
                        "write a size of at least {} MiB, such as \"512MiB\" or \"4GiB\"",
                        least >> 20
                    ),
                )),
            }
        };
        if let Some(text) = limits.memory {
            self.memory = Some(size("memory", text, LEAST_MEMORY)?);
        }
        if let Some(text) = limits.storage {
            self.storage = Some(size("storage", text, LEAST_STORAGE)?);
        }
        if let Some(count) = limits.processes {
            let (origin, value) = (source.origin(count.span()), count.into_inner());
            if !(LEAST_PROCESSES..=MOST_PROCESSES).contains(&value) {
                let remedy = format!("write a number from {LEAST_PROCESSES} to {MOST_PROCESSES}");
                return Err(origin.error(format!("processes = {value} cannot be used"), remedy));
            }
            let (key, written) = ("processes".to_owned(), value.to_string());
            self.processes = Some(Limit { value, key, written, origin, is_from_floor: false });
        }
        Ok(())
    }
}

/// `4GiB` and `4G` count in 1024s, and `4GB` in 1000s.
fn bytes(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let power = u32::try_from("kmgt".find(unit.get(..1)?)?).ok()? + 1;
    let unit = match &unit[1..] {
        "" | "i" | "ib" => 1024u64,
        "b" => 1000,
        _ => return None,
    };
    let (whole, fraction) = number.trim().split_once('.').unwrap_or((number.trim(), ""));
    let scale = 10u64.checked_pow(u32::try_from(fraction.len()).ok()?)?;
    let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
    Some(digits.checked_mul(unit.pow(power))? / scale)
}

#[cfg(test)]
mod tests {
    use super::bytes;

    #[test]
    fn sizes_are_read_with_their_units() {
        let sizes = ["4GiB", "1.5 g", "200MB", "12", "4 gigs", "-1G", "99999999999T"].map(bytes);
        assert_eq!(
            sizes,
            [Some(4 << 30), Some(3 << 29), Some(200_000_000), None, None, None, None]
        );
    }
}
