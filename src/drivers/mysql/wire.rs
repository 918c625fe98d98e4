//! The few commands of the client protocol that a reset needs, and their replies.

pub type Command = Vec<u8>;
/// `None` is SQL's null.
pub type Row = Vec<Option<Vec<u8>>>;

/// Flags of the server's status.
pub const IN_TRANSACTION: u32 = 1;
pub const AUTOCOMMIT: u32 = 2;

const OK: u8 = 0;
const NULL: u8 = 0xfb;
const END: u8 = 0xfe;
const ERROR: u8 = 0xff;

pub fn quit() -> Command {
    vec![1]
}

pub fn use_database(name: &[u8]) -> Command {
    [&[2], name].concat()
}

pub fn query(sql: impl AsRef<[u8]>) -> Command {
    [&[3], sql.as_ref()].concat()
}

pub fn allow_several_statements(is_allowed: bool) -> Command {
    vec![27, u8::from(!is_allowed), 0]
}

pub fn reset_connection() -> Command {
    vec![31]
}

pub struct Success {
    pub status: u32,
    pub rows: Vec<Row>,
    /// It is an end mark alone, which only [`allow_several_statements`] gets.
    pub is_end_mark: bool,
}

/// The error is the server's message.
pub type Reply = Result<Success, String>;

/// Reads the reply to one command. `None` if the connection is lost, or the packets make no sense.
pub fn read_reply(mut next_packet: impl FnMut() -> Option<Vec<u8>>) -> Option<Reply> {
    let first = next_packet()?;
    if let [OK, rest @ ..] = first.as_slice() {
        let mut rest = rest;
        // The affected rows and the last id come first.
        take_number(&mut rest).and_then(|_| take_number(&mut rest))?;
        return Some(Ok(success(*rest.first_chunk()?, Vec::new())));
    } else if let [END, _, _, low, high] = first[..] {
        return Some(Ok(Success { is_end_mark: true, ..success([low, high], Vec::new()) }));
    }
    // A result is its columns, an end mark, its rows and another end mark. An error may cut it short.
    let (mut packet, mut rows) = (first, None::<Vec<Row>>);
    loop {
        match (packet.as_slice(), rows.as_mut()) {
            ([ERROR, rest @ ..], _) => return Some(Err(String::from_utf8_lossy(rest.get(8..)?).into())),
            ([END, _, _, _, _], None) => rows = Some(Vec::new()),
            ([END, _, _, low, high], Some(_)) => return Some(Ok(success([*low, *high], rows?))),
            (cells, Some(rows)) => rows.push(read_row(cells)?),
            (_, None) => {}
        }
        packet = next_packet()?;
    }
}

fn success(status: [u8; 2], rows: Vec<Row>) -> Success {
    Success { status: u16::from_le_bytes(status).into(), rows, is_end_mark: false }
}

fn read_row(mut bytes: &[u8]) -> Option<Row> {
    let mut row = Row::new();
    while !bytes.is_empty() {
        if bytes[0] == NULL {
            bytes.split_off_first();
            row.push(None);
        } else {
            let length = take_number(&mut bytes)?;
            row.push(Some(bytes.split_off(..length)?.into()));
        }
    }
    Some(row)
}

fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    let width = match *bytes.split_off_first()? {
        0xfc => 2,
        0xfd => 3,
        0xfe => 8,
        small => return Some(small.into()),
    };
    Some(bytes.split_off(..width)?.iter().rev().fold(0, |number, byte| number << 8 | usize::from(*byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(packets: &[&[u8]]) -> Option<Reply> {
        let mut packets = packets.iter();
        read_reply(|| packets.next().map(|packet| packet.to_vec()))
    }

    #[test]
    fn a_result_has_its_rows_and_the_last_status() {
        let long = [&[0xfc, 0, 1][..], &[b'x'; 256], &[NULL, 0]].concat();
        let result = reply(&[&[3], b"\x03def", &[END, 0, 0, 0, 0], &long, &[END, 0, 0, 3, 0]]).unwrap().unwrap();

        assert_eq!((result.status, result.rows), (3, vec![vec![Some(vec![b'x'; 256]), None, Some(vec![])]]));
    }

    #[test]
    fn an_error_can_follow_the_columns() {
        let packets: &[&[u8]] = &[&[1], b"\x03def", &[END, 0, 0, 0, 0], b"\xff\x01\x02#HY000killed"];

        assert_eq!(reply(packets).unwrap().err().as_deref(), Some("killed"));
    }

    #[test]
    fn a_reply_that_is_cut_short_is_none() {
        assert!(reply(&[&[OK, 0xfc, 1]]).is_none());
        assert!(reply(&[&[1], &[END, 0, 0, 0, 0], &[9, b'a']]).is_none());
        assert!(reply(&[&[1], b"\x03def"]).is_none());
        assert_eq!(reply(&[&[OK, 0xfc, 1, 1, 7, 2, 0]]).unwrap().unwrap().status, AUTOCOMMIT);
    }
}
