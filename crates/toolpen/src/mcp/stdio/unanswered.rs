//! The requests that have been read and not yet answered. There is room for only so many.

use std::{
    collections::{HashMap, hash_map::Entry},
    io,
    sync::Arc,
};

use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::mcp::messages::INVALID_REQUEST;

/// A request takes one more place for each such part of its size.
const BYTES_PER_PLACE: usize = 1 << 20;

pub(super) struct Unanswered {
    places: u32,
    room: Arc<Semaphore>,
    by_id: Mutex<HashMap<RequestId, Arc<Line>>>,
}

/// One line of input. Each of its requests holds it, and the last to let go writes its answer.
#[derive(Default)]
pub(super) struct Line {
    is_batch: bool,
    /// Separated by commas.
    answers: Mutex<Vec<u8>>,
    room: Option<OwnedSemaphorePermit>,
}

impl Unanswered {
    pub(super) fn new(places: u32) -> Self {
        Self { places, room: Arc::new(Semaphore::new(places as usize)), by_id: Mutex::default() }
    }

    /// Waits for room. A line without requests needs none, so that a cancellation gets through.
    pub(super) async fn admit(
        &self,
        requests: usize,
        bytes: usize,
        is_batch: bool,
    ) -> io::Result<Arc<Line>> {
        let wanted = u32::try_from(requests + bytes / BYTES_PER_PLACE).unwrap_or(u32::MAX);
        let room = Arc::clone(&self.room).acquire_many_owned(wanted.min(self.places)).await;
        let room = Some(room.map_err(io::Error::other)?);
        Ok(Arc::new(Line { is_batch, answers: Mutex::default(), room }))
    }

    /// The error is the answer to a request whose id is in use.
    pub(super) fn insert(&self, id: &RequestId, line: &Arc<Line>) -> Result<(), Value> {
        if let Entry::Vacant(place) = self.by_id.lock().entry(id.clone()) {
            place.insert(Arc::clone(line));
            return Ok(());
        }
        let why = "an earlier request with this id is still under way; give each its own";
        let error = json!({ "code": INVALID_REQUEST, "message": why });
        Err(json!({ "jsonrpc": "2.0", "id": id, "error": error }))
    }

    pub(super) fn remove(&self, id: &RequestId) -> Option<Arc<Line>> {
        self.by_id.lock().remove(id)
    }
}

impl Line {
    pub(super) fn answer(&self, message: &impl Serialize) {
        let mut answers = self.answers.lock();
        match answers.is_empty() {
            true if self.is_batch => answers.push(b'['),
            true => {}
            false => answers.push(b','),
        }
        // JSON values and rmcp's messages always have a text.
        let _ = serde_json::to_writer(&mut *answers, message);
    }

    /// The text to write, if there is any, and the room to keep until it is written.
    pub(super) fn into_answer(self) -> Option<(Vec<u8>, Option<OwnedSemaphorePermit>)> {
        let mut text = Some(self.answers.into_inner()).filter(|text| !text.is_empty())?;
        text.extend_from_slice(if self.is_batch { b"]\n" } else { b"\n" });
        Some((text, self.room))
    }
}
