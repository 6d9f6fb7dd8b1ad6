//! What the variables hold on one path. Only the defined ones take room, since a path is copied at each
//! branch and few of a long method's variables are live at once.

use std::ops::{Index, Range};

use super::state::Datum;

/// By index.
#[derive(Clone, Default)]
pub(super) struct Variables(Vec<(u32, Datum)>);

impl Index<usize> for Variables {
    type Output = Datum;

    #[inline]
    fn index(&self, index: usize) -> &Datum {
        self.find(index).map_or(&Datum::Undefined, |position| &self.0[position].1)
    }
}

impl Variables {
    #[inline]
    fn find(&self, index: usize) -> Result<usize, usize> {
        self.0.binary_search_by_key(&(index as u32), |entry| entry.0)
    }

    /// Gives what it held.
    pub fn set(&mut self, index: usize, datum: Datum) -> Datum {
        match self.find(index) {
            Ok(position) => std::mem::replace(&mut self.0[position].1, datum),
            Err(position) => {
                self.0.insert(position, (index as u32, datum));
                Datum::Undefined
            }
        }
    }

    /// May leave out those that are undefined.
    pub fn within(&self, run: Range<usize>) -> impl Iterator<Item = Datum> + Clone {
        let (Ok(start) | Err(start)) = self.find(run.start);
        self.0[start..].iter().take_while(move |entry| (entry.0 as usize) < run.end).map(|entry| entry.1)
    }

    pub fn defined(&self) -> impl Iterator<Item = (usize, Datum)> {
        self.0.iter().filter(|entry| entry.1 != Datum::Undefined).map(|&(index, datum)| (index as usize, datum))
    }

    pub fn data_mut(&mut self) -> impl Iterator<Item = &mut Datum> {
        self.0.iter_mut().map(|entry| &mut entry.1)
    }

    pub fn truncate(&mut self, count: usize) {
        let (Ok(end) | Err(end)) = self.find(count);
        self.0.truncate(end);
    }

    /// `kept` is in order.
    pub fn keep_only(&mut self, kept: &[usize]) {
        let mut kept = kept.iter().peekable();
        self.0.retain(|&(index, _)| {
            while kept.next_if(|&&other| other < index as usize).is_some() {}
            kept.peek() == Some(&&(index as usize))
        });
    }
}
