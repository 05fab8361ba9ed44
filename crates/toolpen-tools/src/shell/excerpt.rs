//! Keeps the two ends of a text of any length, in constant memory.

/// How much of a text a result may hold. Of a longer one, it holds 40% head and 60% tail.
#[derive(Clone, Copy)]
pub(crate) enum Cap {
    /// Characters, the truncation marker included.
    Chars(usize),
    /// Bytes, beside the truncation marker.
    Bytes(usize),
}

impl Cap {
    fn measure(self, text: &str) -> usize {
        match self {
            Self::Chars(_) => text.chars().count(),
            Self::Bytes(_) => text.len(),
        }
    }

    /// Enough bytes for a text at the cap, whatever its characters.
    fn room(self) -> usize {
        let (Self::Chars(limit) | Self::Bytes(limit)) = self;
        limit.saturating_mul(char::MAX.len_utf8())
    }

    fn marker(self, omitted: usize, total: usize) -> String {
        let unit = if matches!(self, Self::Chars(_)) { "chars" } else { "bytes" };
        let (omitted, total) = (with_commas(omitted), with_commas(total));
        format!(
            "\n\n... [OUTPUT TRUNCATED - {omitted} {unit} omitted out of {total} total] ...\n\n"
        )
    }
}

/// A capped text. The counts are in the unit of its [`Cap`].
pub(crate) struct Excerpt {
    pub text: String,
    pub total: usize,
    pub omitted: usize,
}

/// A growing text whose middle is dropped.
pub(super) struct HeadAndTail {
    cap: Cap,
    /// All of the text, or at least [`Cap::room`] bytes from each end with nothing between them.
    kept: String,
    total: usize,
}

impl HeadAndTail {
    pub(super) fn new(cap: Cap) -> Self {
        Self { cap, kept: String::new(), total: 0 }
    }

    pub(super) fn push(&mut self, text: &str) {
        self.total += self.cap.measure(text);
        self.keep(text);
    }

    /// Moves all of `other` to the end of this text.
    pub(super) fn append(&mut self, other: &mut Self) {
        self.total += other.total;
        self.keep(&other.kept);
        other.clear();
    }

    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.cap))
    }

    pub(super) fn clear(&mut self) {
        self.kept.clear();
        self.total = 0;
    }

    fn keep(&mut self, text: &str) {
        self.kept.push_str(text);
        let room = self.cap.room();
        // The slack makes cuts rare, so that each byte is moved at most about once.
        if self.kept.len() / 3 > room {
            let head_end = self.kept.ceil_char_boundary(room);
            let tail_start = self.kept.floor_char_boundary(self.kept.len() - room);
            self.kept.drain(head_end..tail_start.max(head_end));
        }
    }

    pub(super) fn finish(self) -> Excerpt {
        let Self { cap, kept, total } = self;
        let (head, tail) = match cap {
            Cap::Chars(limit) | Cap::Bytes(limit) if total <= limit => {
                return Excerpt { text: kept, total, omitted: 0 };
            }
            Cap::Chars(limit) => {
                let beside_marker =
                    |omitted| limit.saturating_sub(cap.marker(omitted, total).len());
                // The marker's length depends on the count in it: start from the longest.
                let (head, tail) = shares(beside_marker(total - beside_marker(total)));
                let starts = || kept.char_indices().map(|(at, _)| at);
                let head_end = starts().nth(head).unwrap_or(kept.len());
                let tail_start = starts().rev().take(tail).last().unwrap_or(kept.len());
                (&kept[..head_end], &kept[tail_start..])
            }
            Cap::Bytes(limit) => {
                let (head, tail) = shares(limit);
                let tail_start = kept.ceil_char_boundary(kept.len().saturating_sub(tail));
                (&kept[..kept.floor_char_boundary(head)], &kept[tail_start..])
            }
        };
        let omitted = total - cap.measure(head) - cap.measure(tail);
        Excerpt { text: [head, &cap.marker(omitted, total), tail].concat(), total, omitted }
    }
}

fn shares(budget: usize) -> (usize, usize) {
    let head = budget.saturating_mul(2) / 5;
    (head, budget - head)
}

fn with_commas(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", with_commas(thousands), number % 1000),
    }
}
