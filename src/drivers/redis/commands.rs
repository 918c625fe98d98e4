//! What the commands that a client sends leave behind on its connection.

/// Whatever is set has to be undone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Leftovers {
    pub multi: bool,
    pub watch: bool,
    pub database: bool,
    pub user: bool,
    pub name: bool,
    /// A mode that no command is sure to undo, such as tracking.
    pub mode: bool,
    /// Replies no longer follow commands one for one, as in a subscription.
    pub protocol: bool,
}

impl Leftovers {
    /// `bytes` are whole commands. Anything else counts as the worst.
    pub fn note(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.protocol {
            match take_command(&mut bytes) {
                Some((command, argument)) => self.note_command(command, argument),
                None => self.protocol = true,
            }
        }
    }

    fn note_command(&mut self, command: &[u8], argument: Option<&[u8]>) {
        let (has_argument, argument) = (argument.is_some(), argument.unwrap_or_default());
        let is_any = |word: &[u8], names: &[&str]| names.iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes()));
        let is = |names: &[&str]| is_any(command, names);
        if is(&["EXEC", "DISCARD"]) {
            // Outside a `MULTI` they fail, and leave a `WATCH` as it is.
            self.watch &= !std::mem::take(&mut self.multi);
        }
        self.multi |= is(&["MULTI"]);
        self.watch |= is(&["WATCH"]);
        self.database |= is(&["SELECT"]);
        self.user |= is(&["AUTH"]);
        self.mode |= is(&["READONLY", "READWRITE", "ASKING"]);
        self.protocol |= is(&["SUBSCRIBE", "PSUBSCRIBE", "SSUBSCRIBE", "MONITOR", "HELLO", "RESET", "QUIT"])
            || is(&["UNSUBSCRIBE", "PUNSUBSCRIBE", "SUNSUBSCRIBE", "SYNC", "PSYNC", "REPLCONF"])
            // The server refuses these, so what is noted above is untrue.
            || (is(&["MULTI", "EXEC", "DISCARD"]) && has_argument)
            || (is(&["SCRIPT"]) && is_any(argument, &["DEBUG"]));
        if is(&["CLIENT"]) {
            let is_harmless = is_any(argument, &["ID", "INFO", "LIST", "GETNAME", "GETREDIR", "TRACKINGINFO", "HELP"])
                || is_any(argument, &["KILL", "PAUSE", "UNPAUSE", "UNBLOCK"]);
            self.name |= is_any(argument, &["SETNAME"]);
            self.protocol |= is_any(argument, &["REPLY"]);
            self.mode |= !is_harmless && !is_any(argument, &["SETNAME"]);
        }
    }
}

/// A command's name and its first argument.
fn take_command<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    let mut words = [None; 2];
    for index in 0..take_length(bytes, b'*')? {
        let length = take_length(bytes, b'$')?;
        let word = bytes.split_off(..length.checked_add(2)?)?;
        words.get_mut(index).into_iter().for_each(|kept| *kept = Some(&word[..length]));
    }
    Some((words[0]?, words[1]))
}

fn take_length(bytes: &mut &[u8], mark: u8) -> Option<usize> {
    let line = bytes.split_off(..=bytes.iter().position(|byte| *byte == b'\n')?)?;
    std::str::from_utf8(line.strip_prefix(&[mark])?.strip_suffix(b"\r\n")?).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(commands: &[&[&str]]) -> Leftovers {
        let word = |word: &&str| format!("${}\r\n{word}\r\n", word.len());
        let command = |words: &&[&str]| format!("*{}\r\n{}", words.len(), words.iter().map(word).collect::<String>());
        let mut leftovers = Leftovers::default();
        leftovers.note(commands.iter().map(command).collect::<String>().as_bytes());
        leftovers
    }

    #[test]
    fn a_value_that_looks_like_a_command_is_none() {
        assert_eq!(after(&[&["SET", "SELECT", "*1\r\n$5\r\nMULTI\r\n"], &["client", "id"]]), Leftovers::default());
    }

    #[test]
    fn only_the_end_of_a_multi_ends_a_watch() {
        assert_eq!(after(&[&["WATCH", "a"], &["multi"], &["EXEC"]]), Leftovers::default());
        assert_eq!(after(&[&["WATCH", "a"], &["EXEC"]]), Leftovers { watch: true, ..Leftovers::default() });
    }

    #[test]
    fn what_is_not_understood_counts_as_the_worst() {
        let mut leftovers = Leftovers::default();
        leftovers.note(b"*2\r\n$3\r\nGET\r\n$99\r\nshort\r\n");

        assert!(leftovers.protocol);
        assert!(after(&[&["CLIENT", "SOMETHING-NEW"]]).mode);
    }
}
