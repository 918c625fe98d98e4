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
    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn get(&self, place: Place) -> Option<&T> {
        self.nodes.get(place.0 as usize)?.value.as_ref()
    }

    pub fn front(&self) -> Option<&T> {
        self.get(self.front)
    }

    pub fn back(&self) -> Option<&T> {
        self.get(self.back)
    }

    #[inline(always)]
    pub fn push_back(&mut self, value: T) -> Place {
        let place = self.occupy(value, self.back, Place::NOWHERE);
        self.set_next(self.back, place);
        self.back = place;
        place
    }

    /// Inserts ahead of the first value that `follows`, or else at the back.
    pub fn insert_before(&mut self, value: T, follows: impl Fn(&T) -> bool) -> Place {
        let Some(next) = self.find(follows) else {
            return self.push_back(value);
        };
        let previous = self.nodes[next.0 as usize].previous;
        let place = self.occupy(value, previous, next);
        self.set_next(previous, place);
        self.set_previous(next, place);
        place
    }

    #[inline(always)]
    pub fn pop_front(&mut self) -> Option<T> {
        let (value, _, next) = self.vacate(self.front)?;
        self.front = next;
        self.set_previous(next, Place::NOWHERE);
        Some(value)
    }

    #[inline(always)]
    pub fn pop_back(&mut self) -> Option<T> {
        let (value, previous, _) = self.vacate(self.back)?;
        self.back = previous;
        self.set_next(previous, Place::NOWHERE);
        Some(value)
    }

    pub fn remove(&mut self, place: Place) -> Option<T> {
        let (value, previous, next) = self.vacate(place)?;
        self.set_next(previous, next);
        self.set_previous(next, previous);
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

    /// Returns the value and its neighbours, which the caller joins.
    #[inline]
    fn vacate(&mut self, place: Place) -> Option<(T, Place, Place)> {
        let node = self.nodes.get_mut(place.0 as usize)?;
        let value = node.value.take()?;
        let next = std::mem::replace(&mut node.next, self.first_vacant);
        self.first_vacant = place;
        self.len -= 1;
        Some((value, node.previous, next))
    }

    /// The caller points the neighbours at the place that this returns.
    #[inline]
    fn occupy(&mut self, value: T, previous: Place, next: Place) -> Place {
        if self.first_vacant.0 as usize >= self.nodes.len() {
            self.grow();
        }
        let place = self.first_vacant;
        let node = &mut self.nodes[place.0 as usize];
        self.first_vacant = node.next;
        // A vacant node has nothing to drop.
        std::mem::forget(std::mem::replace(node, Node { value: Some(value), previous, next }));
        self.len += 1;
        place
    }

    #[cold]
    fn grow(&mut self) {
        self.first_vacant = Place(self.nodes.len() as u32);
        self.nodes.push(Node { value: None, previous: Place::NOWHERE, next: Place::NOWHERE });
    }

    fn node_mut(&mut self, place: Place) -> Option<&mut Node<T>> {
        self.nodes.get_mut(place.0 as usize)
    }

    fn set_next(&mut self, place: Place, next: Place) {
        match self.node_mut(place) {
            Some(node) => node.next = next,
            None => self.front = next,
        }
    }

    fn set_previous(&mut self, place: Place, previous: Place) {
        match self.node_mut(place) {
            Some(node) => node.previous = previous,
            None => self.back = previous,
        }
    }
}
