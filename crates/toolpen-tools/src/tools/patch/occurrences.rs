//! Every place where one text occurs in another, overlapping ones too, in linear time.

use memchr::memmem::Finder;

/// In order. `needle` must not be empty.
pub(super) fn occurrences<'a>(haystack: &'a str, needle: &'a str) -> impl Iterator<Item = usize> {
    let (haystack, needle) = (haystack.as_bytes(), needle.as_bytes());
    let finder = Finder::new(needle);
    let mut period = None;
    std::iter::successors(finder.find(haystack), move |&last| {
        // In a run of repeats, searching anew would compare the whole needle at each of them.
        if let Some(period) = period
            && haystack[last + needle.len()..].starts_with(&needle[needle.len() - period..])
        {
            return Some(last + period);
        }
        let gap = finder.find(&haystack[last + 1..])? + 1;
        // Neighbours that overlap by half lie exactly the needle's shortest period apart.
        period = period.or((2 * gap <= needle.len()).then_some(gap));
        Some(last + gap)
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            ..Default::default()
        })]

        #[test]
        fn they_are_those_that_trying_every_place_finds(
            haystack in "(a|ab|aab){0,30}",
            needle in "(a|ab|aab){1,4}",
        ) {
            let every = (0..haystack.len()).filter(|&at| haystack[at..].starts_with(&needle));
            prop_assert!(super::occurrences(&haystack, &needle).eq(every));
        }
    }
}
