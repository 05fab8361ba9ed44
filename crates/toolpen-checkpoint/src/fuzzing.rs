//! The fuzz target's way in to the parsers of the store.

use crate::{
    codec::{Decoder, Encoder},
    journal::Journal,
    undo_log::replay,
};

/// Reads `bytes` as a tree, as a journal and as a log of undos, and returns the paths in them.
///
/// # Panics
///
/// If what was read does not come back the same from being written.
pub fn paths_in(bytes: &[u8]) -> Vec<Vec<u8>> {
    let tree = Decoder(bytes).tree().unwrap_or_default();
    assert_eq!(Decoder(&Encoder::default().tree(&tree).0).tree().as_ref(), Some(&tree));
    let mut paths = Vec::from_iter(tree.into_keys());

    // Random bytes hardly ever have the right checksum.
    for file in [bytes, &Encoder(bytes.to_vec()).record()] {
        for step in Journal::parse(file).unwrap_or_default().steps {
            let written = Encoder::default().deltas(&step.deltas).0.clone();
            assert_eq!(Decoder(&written).deltas().as_ref(), Some(&step.deltas));
            paths.extend(step.deltas.into_iter().map(|delta| delta.path));
        }
    }

    let (mut records, mut undos) = (Decoder(bytes), Vec::new());
    while replay(&mut records, &mut undos).is_some() {}
    for undo in undos {
        paths.extend(undo.deltas.into_keys().chain(undo.taken.into_iter().map(|(_, path)| path)));
    }
    paths
}
