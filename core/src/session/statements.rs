//! Tells SQL's own words from its strings and comments.

use super::Dialect;

/// Replaces each string and comment with a space. A string is assumed to follow the server's default rules for backslashes.
pub(super) fn code_of(dialect: Dialect, sql: &[u8]) -> Vec<u8> {
    let (mut code, mut rest, is_mysql) = (Vec::new(), sql, dialect == Dialect::Mysql);
    while let [byte, after @ ..] = rest {
        let is_inside_word = code.last().is_some_and(|last: &u8| last.is_ascii_alphanumeric() || *last == b'_');
        let skipped = match rest {
            // MySQL runs what such a comment holds.
            [b'/', b'*', b'!', inside @ ..] | [b'/', b'*', b'M', b'!', inside @ ..] if is_mysql => {
                Some(&inside[inside.iter().take_while(|it| it.is_ascii_digit()).count()..])
            }
            [b'/', b'*', inside @ ..] => Some(after_comment(inside, !is_mysql)),
            [b'*', b'/', after @ ..] if is_mysql => Some(after),
            [b'-', b'-', ..] if !is_mysql => Some(rest.splitn(2, |it| b"\r\n".contains(it)).nth(1).unwrap_or_default()),
            [b'-', b'-', next, ..] if next.is_ascii_whitespace() => Some(after_text(rest, b"\n")),
            [b'#', ..] if is_mysql => Some(after_text(rest, b"\n")),
            [b'\'' | b'"', ..] if is_mysql => Some(after_quote(after, *byte, true)),
            [b'e' | b'E', b'\'', inside @ ..] if !is_mysql && !is_inside_word => Some(after_quote(inside, b'\'', true)),
            [b'\'', ..] => Some(after_quote(after, b'\'', false)),
            [b'$', ..] if !is_mysql && !is_inside_word => {
                dollar_tag(rest).map(|tag| after_text(&rest[tag.len()..], tag))
            }
            _ => None,
        };
        code.push(if skipped.is_some() { b' ' } else { *byte });
        rest = skipped.unwrap_or(after);
    }
    code
}

fn after_text<'a>(sql: &'a [u8], end: &[u8]) -> &'a [u8] {
    sql.windows(end.len()).position(|window| window == end).map_or(&[], |start| &sql[start + end.len()..])
}

fn after_quote(mut sql: &[u8], quote: u8, has_escapes: bool) -> &[u8] {
    loop {
        sql = match sql {
            [b'\\', _, rest @ ..] if has_escapes => rest,
            [byte, rest @ ..] if *byte != quote => rest,
            _ => return sql.get(1..).unwrap_or_default(),
        };
    }
}

fn after_comment(mut sql: &[u8], can_nest: bool) -> &[u8] {
    let mut depth = 1;
    while depth > 0 {
        (sql, depth) = match sql {
            [b'*', b'/', rest @ ..] => (rest, depth - 1),
            [b'/', b'*', rest @ ..] if can_nest => (rest, depth + 1),
            [_, rest @ ..] => (rest, depth),
            [] => break,
        };
    }
    sql
}

/// Such as `$body$`, but not the parameter `$1`.
fn dollar_tag(sql: &[u8]) -> Option<&[u8]> {
    let length = sql[1..].iter().position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')?;
    (sql[1 + length] == b'$' && !sql[1].is_ascii_digit()).then(|| &sql[..length + 2])
}
