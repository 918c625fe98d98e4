//! A doubly linked list in one vector: both ends, and removal from the middle, in constant time.

/// Where a value stands. Places are reused, so whoever keeps one checks what stands there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place(u32);

impl Place {
    pub const NOWHERE: Self = Self(u32::MAX);
}

impl Default for Place {
    fn default() -> Self {
        Self::NOWHERE
    }
}

struct Node<T> {
    value: Option<T>,
    previous: Place,
    next: Place,
}

pub struct Line<T> {
    nodes: Vec<Node<T>>,
    front: Place,
    back: Place,
    /// Vacant nodes are chained through `next`.
    first_vacant: Place,
    len: u32,
}

impl<T> Default for Line<T> {
    fn default() -> Self {
        Self { nodes: Vec::new(), front: Place::NOWHERE, back: Place::NOWHERE, first_vacant: Place::NOWHERE, len: 0 }
    }
}

impl<T> Line<T> {
    #[inline]
    pub fn len(&self) -> u32 {
        self.len
    }

    #[inline]
    pub fn get(&self, place: Place) -> Option<&T> {
        self.nodes.get(place.0 as usize)?.value.as_ref()
    }

    pub fn front(&self) -> Option<&T> {
        self.get(self.front)
    }

    #[inline]
    pub fn push_back(&mut self, value: T) -> Place {
        self.link(value, self.back, Place::NOWHERE)
    }

    /// Inserts ahead of the first value that `follows`, or else at the back.
    pub fn insert_before(&mut self, value: T, follows: impl Fn(&T) -> bool) -> Place {
        match self.find(follows) {
            Some(next) => self.link(value, self.nodes[next.0 as usize].previous, next),
            None => self.push_back(value),
        }
    }

    #[inline]
    pub fn pop_front(&mut self) -> Option<T> {
        self.remove(self.front)
    }

    #[inline]
    pub fn pop_back(&mut self) -> Option<T> {
        self.remove(self.back)
    }

    #[inline]
    pub fn remove(&mut self, place: Place) -> Option<T> {
        let node = self.nodes.get_mut(place.0 as usize)?;
        let value = node.value.take()?;
        let (previous, next) = (node.previous, node.next);
        node.next = self.first_vacant;
        self.first_vacant = place;
        *self.link_after(previous) = next;
        *self.link_before(next) = previous;
        self.len -= 1;
        Some(value)
    }

    pub fn find(&self, wanted: impl Fn(&T) -> bool) -> Option<Place> {
        let mut entries = self.entries();
        entries.find_map(|(place, value)| wanted(value).then_some(place))
    }

    /// Front to back.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.entries().map(|(_, value)| value)
    }

    fn entries(&self) -> impl Iterator<Item = (Place, &T)> {
        let mut cursor = self.front;
        std::iter::from_fn(move || {
            let node = self.nodes.get(cursor.0 as usize)?;
            let place = std::mem::replace(&mut cursor, node.next);
            Some((place, node.value.as_ref()?))
        })
    }

    #[inline]
    fn link(&mut self, value: T, previous: Place, next: Place) -> Place {
        let node = Node { value: Some(value), previous, next };
        let mut place = self.first_vacant;
        if let Some(vacant) = self.nodes.get_mut(place.0 as usize) {
            self.first_vacant = vacant.next;
            *vacant = node;
        } else {
            place = Place(self.nodes.len() as u32);
            self.nodes.push(node);
        }
        *self.link_after(previous) = place;
        *self.link_before(next) = place;
        self.len += 1;
        place
    }

    #[inline]
    fn link_after(&mut self, place: Place) -> &mut Place {
        let node = self.nodes.get_mut(place.0 as usize);
        node.map_or(&mut self.front, |node| &mut node.next)
    }

    #[inline]
    fn link_before(&mut self, place: Place) -> &mut Place {
        let node = self.nodes.get_mut(place.0 as usize);
        node.map_or(&mut self.back, |node| &mut node.previous)
    }
}
