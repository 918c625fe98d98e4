//! The few commands of the client protocol that a reset needs, and their replies.

use crate::session::{Answer, Fault};

/// Its number, and its argument.
pub type Command = Vec<u8>;
/// `None` is SQL's null.
pub type Row = Vec<Option<Vec<u8>>>;

/// Flags of the server's status.
pub const IN_TRANSACTION: u32 = 1;
pub const AUTOCOMMIT: u32 = 2;

pub const HEADER: usize = 4;
/// `COM_QUIT`, with its header.
pub const QUIT: &[u8] = &[1, 0, 0, 0, 1];

pub(super) const CHANGE_USER: u8 = 17;
pub(super) const OK: u8 = 0;
const NULL: u8 = 0xfb;
pub(super) const END: u8 = 0xfe;
pub(super) const ERROR: u8 = 0xff;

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

pub struct Packet {
    /// Counts up from a command's, which is zero.
    pub sequence: u8,
    pub payload: Vec<u8>,
}

impl Packet {
    pub fn join(packets: &[Self]) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(packets.iter().map(|packet| HEADER + packet.payload.len()).sum());
        for Self { sequence, payload } in packets {
            assert!(payload.len() < 0xff_ffff, "a command of ours fits one packet");
            let [low, middle, high, _] = (payload.len() as u32).to_le_bytes();
            bytes.extend([low, middle, high, *sequence]);
            bytes.extend(payload);
        }
        bytes
    }

    /// `read` gives the next so many bytes.
    pub fn read(mut read: impl FnMut(usize) -> Option<Vec<u8>>) -> Option<Self> {
        let [low, middle, high, sequence] = read(HEADER)?.try_into().ok()?;
        Some(Self { sequence, payload: read(u32::from_le_bytes([low, middle, high, 0]) as usize)? })
    }
}

#[derive(Debug, Default)]
pub struct Success {
    pub status: u32,
    pub rows: Vec<Row>,
    /// It is an end mark alone, which only [`allow_several_statements`] gets.
    pub is_end_mark: bool,
}

#[derive(Clone, Debug)]
pub struct ServerError {
    pub number: u16,
    pub message: String,
}

impl From<&ServerError> for Fault {
    fn from(refusal: &ServerError) -> Self {
        Self::Refused(refusal.message.clone())
    }
}

pub type Reply = Result<Success, ServerError>;

/// Puts a reply together. A result is its columns, an end mark, its rows and another end mark. An error may cut it short.
#[derive(Default)]
pub enum ReplyReader {
    #[default]
    Start,
    Columns,
    Rows(Vec<Row>),
}

impl ReplyReader {
    /// `None` until the reply is whole.
    pub fn add(&mut self, packet: &[u8]) -> Answer<Option<Reply>> {
        let success = |status, rows| Success { status: u16::from_le_bytes(status).into(), rows, is_end_mark: false };
        *self = match (std::mem::take(self), packet) {
            (_, [ERROR, low, high, rest @ ..]) => {
                let message = String::from_utf8_lossy(rest.get(6..).ok_or(Fault::Lost)?).into();
                return Ok(Some(Err(ServerError { number: u16::from_le_bytes([*low, *high]), message })));
            }
            (Self::Start, [OK, rest @ ..]) => {
                return Ok(Some(Ok(success(status_in(rest).ok_or(Fault::Lost)?, vec![]))));
            }
            (Self::Start, &[END, _, _, low, high]) => {
                return Ok(Some(Ok(Success { is_end_mark: true, ..success([low, high], vec![]) })));
            }
            (Self::Columns, [END, _, _, _, _]) => Self::Rows(Vec::new()),
            (Self::Start | Self::Columns, _) => Self::Columns,
            (Self::Rows(rows), &[END, _, _, low, high]) => return Ok(Some(Ok(success([low, high], rows)))),
            (Self::Rows(mut rows), cells) => {
                rows.push(read_row(cells).ok_or(Fault::Lost)?);
                Self::Rows(rows)
            }
        };
        Ok(None)
    }
}

/// The affected rows and the last id come first.
fn status_in(mut bytes: &[u8]) -> Option<[u8; 2]> {
    take_number(&mut bytes)?;
    take_number(&mut bytes)?;
    bytes.first_chunk().copied()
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

    fn reply(packets: &[&[u8]]) -> Answer<Option<Reply>> {
        let mut reader = ReplyReader::default();
        packets.iter().try_fold(None, |_, packet| reader.add(packet))
    }

    #[test]
    fn a_result_has_its_rows_and_the_last_status() {
        let long = [&[0xfc, 0, 1][..], &[b'x'; 256], &[NULL, 0]].concat();
        let result =
            reply(&[&[3], b"\x03def", &[END, 0, 0, 0, 0], &long, &[END, 0, 0, 3, 0]]).unwrap().unwrap().unwrap();

        assert_eq!((result.status, result.rows), (3, vec![vec![Some(vec![b'x'; 256]), None, Some(vec![])]]));
    }

    #[test]
    fn an_error_can_follow_the_columns() {
        let packets: &[&[u8]] = &[&[1], b"\x03def", &[END, 0, 0, 0, 0], b"\xff\x01\x02#HY000killed"];
        let refusal = reply(packets).unwrap().unwrap().unwrap_err();

        assert_eq!((refusal.number, refusal.message.as_str()), (0x201, "killed"));
    }

    #[test]
    fn a_packet_that_is_cut_short_loses_the_connection() {
        assert!(reply(&[&[OK, 0xfc, 1]]).is_err());
        assert!(reply(&[&[1], &[END, 0, 0, 0, 0], &[9, b'a']]).is_err());
        assert!(reply(&[&[1], b"\x03def"]).unwrap().is_none());
        assert_eq!(reply(&[&[OK, 0xfc, 1, 1, 7, 2, 0]]).unwrap().unwrap().unwrap().status, AUTOCOMMIT);
    }
}
