//! The sandbox's name server. It answers from the policy alone, and never asks another server.

use std::{net::Ipv4Addr, sync::Arc};

use simple_dns::{
    CLASS, Name, OPCODE, Packet, PacketFlag, QTYPE, Question, RCODE, ResourceRecord, TYPE,
    rdata::{PTR, RData},
};
use tokio::net::UdpSocket;
use toolpen_policy::network::Host;

use crate::{Dialer, Route};

/// A query holds one name of up to 255 bytes, and perhaps a few options.
const MAX_QUERY_BYTES: usize = 1232;
const TIME_TO_LIVE: u32 = 60;

/// Answers the queries that reach `socket`.
pub async fn serve_dns(socket: UdpSocket, dialer: Arc<Dialer>) {
    let mut query = [0; MAX_QUERY_BYTES];
    loop {
        if let Ok((length, client)) = socket.recv_from(&mut query).await
            && let Some(reply) = reply_to(&query[..length], &dialer)
        {
            let _ = socket.send_to(&reply, client).await;
        }
    }
}

/// What is not a query gets no reply.
pub(super) fn reply_to(query: &[u8], dialer: &Dialer) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok().filter(|it| !it.has_flags(PacketFlag::RESPONSE))?;
    let ([question], OPCODE::StandardQuery) = (&query.questions[..], query.opcode()) else {
        return None;
    };
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    reply.questions.push(question.clone());
    let record = |data| ResourceRecord::new(question.qname.clone(), CLASS::IN, TIME_TO_LIVE, data);
    match answer(question, dialer) {
        Ok(data) => reply.answers.extend(data.map(record)),
        Err(code) => *reply.rcode_mut() = code,
    }
    reply.build_bytes_vec_compressed().ok()
}

/// An allowed name has one IPv4 address, and no record of any other type.
fn answer(question: &Question, dialer: &Dialer) -> Result<Option<RData<'static>>, RCODE> {
    let asked = question.qname.to_string();
    if question.qtype == QTYPE::TYPE(TYPE::PTR) {
        let name = reversed_address(&asked).and_then(|it| dialer.stand_ins.name_of(it));
        let name = Name::new_unchecked(&name.ok_or(RCODE::NameError)?).into_owned();
        return Ok(Some(RData::PTR(PTR(name))));
    }
    let host = asked.parse::<Host>().map_err(|_| RCODE::NameError)?;
    let name = match &host {
        // RFC 6761 promises that these never resolve, and programs' tests rely on it.
        Host::Name(name) if name.rsplit('.').next() != Some("invalid") => name,
        _ => return Err(RCODE::NameError),
    };
    let wants_address = question.qtype == QTYPE::TYPE(TYPE::A);
    if host.is_loopback() {
        return Ok(wants_address.then(|| RData::A(Ipv4Addr::LOCALHOST.into())));
    }
    if let Err(denial) = dialer.network().check_host(&host) {
        // A program asks for both families at once, and that is one refusal.
        if wants_address {
            dialer.observer.refused(Route::Dns, &denial);
        }
        return Err(RCODE::NameError);
    }
    let address = || dialer.stand_ins.address_for(name).ok_or(RCODE::ServerFailure);
    Ok(wants_address.then(address).transpose()?.map(|it| RData::A(it.into())))
}

/// The address that a name such as `1.0.18.198.in-addr.arpa` asks about.
fn reversed_address(name: &str) -> Option<Ipv4Addr> {
    let name = name.to_ascii_lowercase();
    let backwards: Ipv4Addr = name.strip_suffix(".in-addr.arpa")?.parse().ok()?;
    Some(Ipv4Addr::from_bits(backwards.to_bits().swap_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::dry_dialer;

    fn query(name: &str, kind: TYPE) -> Vec<u8> {
        let mut query = Packet::new_query(7);
        let name = Name::new_unchecked(name);
        query.questions.push(Question::new(name, kind.into(), CLASS::IN.into(), false));
        query.build_bytes_vec().unwrap()
    }

    fn ask(dialer: &Dialer, name: &str, kind: TYPE) -> String {
        let reply = reply_to(&query(name, kind), dialer).unwrap();
        let reply = Packet::parse(&reply).unwrap();
        assert_eq!((reply.id(), reply.questions[0].qname.to_string().as_str()), (7, name));
        match reply.answers.first().map(|it| &it.rdata) {
            Some(RData::A(it)) => Ipv4Addr::from_bits(it.address).to_string(),
            Some(RData::PTR(it)) => it.0.to_string(),
            _ => format!("{:?}", reply.rcode()),
        }
    }

    #[test]
    fn only_an_allowed_name_gets_a_stand_in_and_a_refusal_is_recorded_once() {
        let (dialer, events) = dry_dialer(&["db.example:5432", "*.example.org"]);
        for (name, kind, expected) in [
            ("db.example", TYPE::A, "198.18.0.1"),
            ("a.b.example.org", TYPE::A, "198.18.0.2"),
            ("DB.Example", TYPE::A, "198.18.0.1"),
            ("db.example", TYPE::AAAA, "NoError"),
            ("db.example", TYPE::TXT, "NoError"),
            ("2.0.18.198.in-addr.arpa", TYPE::PTR, "a.b.example.org"),
            ("3.0.18.198.in-addr.arpa", TYPE::PTR, "NameError"),
            ("app.localhost", TYPE::A, "127.0.0.1"),
            ("example.org", TYPE::A, "NameError"),
            ("example.org", TYPE::AAAA, "NameError"),
        ] {
            assert_eq!(ask(&dialer, name, kind), expected, "{name} {kind:?}");
        }
        assert_eq!(events.take(), ["Dns refused example.org"]);
    }

    #[test]
    fn what_is_no_name_does_not_resolve_even_under_a_star() {
        let (dialer, events) = dry_dialer(&["*"]);
        for name in ["nothing.invalid", "203.0.113.7", "0x7f.1", "a b.example"] {
            assert_eq!(ask(&dialer, name, TYPE::A), "NameError", "{name}");
        }
        assert!(events.take().is_empty());
    }

    #[test]
    fn a_damaged_query_is_survived_and_the_longest_reply_fits_a_plain_datagram() {
        let (dialer, _) = dry_dialer(&["*"]);
        let longest = [63, 63, 63, 61].map(|length| "a".repeat(length)).join(".");
        let reply = reply_to(&query(&longest, TYPE::A), &dialer).unwrap();
        assert!(reply.len() <= 512 && Packet::parse(&reply).unwrap().answers.len() == 1);
        assert_eq!(reply_to(&reply, &dialer), None);
        let whole = query("db.example", TYPE::A);
        for at in 0..whole.len() {
            assert_eq!(reply_to(&whole[..at], &dialer), None);
            for byte in 0..=u8::MAX {
                let mut damaged = whole.clone();
                damaged[at] = byte;
                let reply = reply_to(&damaged, &dialer);
                assert!(reply.is_none_or(|it| it[..2] == damaged[..2]));
            }
        }
    }
}
