//! The input is what a worker, which the host distrusts, might send.
#![no_main]

use serde::{Serialize, de::DeserializeOwned};
use toolpen_protocol::{Message, Request, frame, tools::SIGNATURES};
use toolpen_tools::Started;

/// What is accepted is taken whole, and can be sent on.
fn read<T: DeserializeOwned + Serialize>(stream: &[u8]) -> Option<T> {
    let mut rest = stream;
    let message: T = frame::read(&mut rest).ok()?;
    assert_eq!(stream[..4], u32::try_from(stream.len() - rest.len() - 4).unwrap().to_le_bytes());
    frame::read::<T>(&frame::encode(&message).unwrap()[..]).unwrap();
    Some(message)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Random bytes hardly ever have the right length in front.
    let framed = [&u32::try_from(bytes.len()).unwrap().to_le_bytes(), bytes].concat();
    for stream in [bytes, &framed] {
        read::<Started>(stream);
        read::<Request>(stream);
        let Some(Message::Subcall(subcall)) = read(stream) else { continue };
        for tool in &SIGNATURES {
            if let Ok(valid) = tool.validate(subcall.arguments.clone()) {
                tool.ignored(&valid);
                assert_eq!(tool.validate(valid.clone().into()), Ok(valid));
            }
        }
    }
});
