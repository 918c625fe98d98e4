//! A doubly linked list in one vector: both ends, and removal from the middle, in constant time.
//!
//! The nodes form a ring, in which the vacant ones follow the back. So neither end relinks anything.

/// Where a value stands. Places are reused, so whoever keeps one checks what stands there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position(u32);

impl Position {
    pub const NOWHERE: Self = Self(u32::MAX);
}

impl Default for Position {
    fn default() -> Self {
        Self::NOWHERE
    }
}

struct Node<T> {
    value: Option<T>,
    previous: Position,
    next: Position,
}

pub struct Line<T> {
    nodes: Vec<Node<T>>,
    front: Position,
    back: Position,
    /// The node that follows the back. It is the front if none is vacant.
    end: Position,
    len: u32,
}

impl<T> Default for Line<T> {
    fn default() -> Self {
        Self { nodes: Vec::new(), front: Position(0), back: Position(0), end: Position(0), len: 0 }
    }
}

impl<T> Line<T> {
    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn get(&self, place: Position) -> Option<&T> {
        self.nodes.get(place.0 as usize)?.value.as_ref()
    }

    pub fn front(&self) -> Option<&T> {
        self.get(self.front)
    }

    pub fn back(&self) -> Option<&T> {
        self.get(self.back)
    }

    pub fn push_back(&mut self, value: T) -> Position {
        if self.has_vacancy() { self.fill_vacancy(value) } else { self.grow_by(value) }
    }

    #[inline(always)]
    pub fn has_vacancy(&self) -> bool {
        (self.len as usize) < self.nodes.len()
    }

    /// [`Self::push_back`], for a line that [`Self::has_vacancy`].
    #[inline(always)]
    pub fn fill_vacancy(&mut self, value: T) -> Position {
        let node = &mut self.nodes[self.end.0 as usize];
        // A vacant node has nothing to drop.
        std::mem::forget(node.value.replace(value));
        (self.back, self.end) = (self.end, node.next);
        self.len += 1;
        self.back
    }

    /// Inserts ahead of the first value that `follows`, or else at the back.
    pub fn insert_before(&mut self, value: T, follows: impl Fn(&T) -> bool) -> Position {
        let (next, back) = (self.find(follows), self.back);
        let place = self.push_back(value);
        if let Some(next) = next {
            self.unlink(place);
            let previous = self.node(next).previous;
            self.link_after(previous, place);
            self.front = if next == self.front { place } else { self.front };
            (self.back, self.end) = (back, self.node(back).next);
        }
        place
    }

    pub fn pop_front(&mut self) -> Option<T> {
        self.pop_if(false, |_| Some(())).map(|(value, ())| value)
    }

    pub fn pop_back(&mut self) -> Option<T> {
        self.pop_if(true, |_| Some(())).map(|(value, ())| value)
    }

    /// Removes the value at one end, if `judge` says anything of it.
    #[inline(always)]
    pub fn pop_if<R>(&mut self, is_back: bool, judge: impl FnOnce(&T) -> Option<R>) -> Option<(T, R)> {
        let node = self.nodes.get_mut(if is_back { self.back } else { self.front }.0 as usize)?;
        let verdict = judge(node.value.as_ref()?)?;
        if is_back {
            (self.back, self.end) = (node.previous, self.back);
        } else {
            self.front = node.next;
        }
        self.len -= 1;
        Some((node.value.take()?, verdict))
    }

    pub fn remove(&mut self, place: Position) -> Option<T> {
        if place == self.front {
            return self.pop_front();
        }
        if place == self.back {
            return self.pop_back();
        }
        let value = self.nodes.get_mut(place.0 as usize)?.value.take()?;
        self.unlink(place);
        self.link_after(self.back, place);
        self.end = place;
        self.len -= 1;
        Some(value)
    }

    pub fn find(&self, wanted: impl Fn(&T) -> bool) -> Option<Position> {
        self.entries().find_map(|(place, value)| wanted(value).then_some(place))
    }

    /// Front to back.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.entries().map(|(_, value)| value)
    }

    fn entries(&self) -> impl Iterator<Item = (Position, &T)> {
        let next = |place: &Position| Some(self.nodes.get(place.0 as usize)?.next);
        let places = std::iter::successors(Some(self.front), next).take(self.len as usize);
        places.filter_map(|place| Some((place, self.get(place)?)))
    }

    fn grow_by(&mut self, value: T) -> Position {
        let place = Position(self.nodes.len() as u32);
        self.nodes.push(Node { value: Some(value), previous: place, next: place });
        self.link_after(self.back, place);
        self.back = place;
        self.len += 1;
        place
    }

    fn node(&mut self, place: Position) -> &mut Node<T> {
        &mut self.nodes[place.0 as usize]
    }

    fn unlink(&mut self, place: Position) {
        let Node { previous, next, .. } = *self.node(place);
        self.node(previous).next = next;
        self.node(next).previous = previous;
    }

    fn link_after(&mut self, previous: Position, place: Position) {
        let next = std::mem::replace(&mut self.node(previous).next, place);
        self.node(next).previous = place;
        (self.node(place).previous, self.node(place).next) = (previous, next);
    }
}
