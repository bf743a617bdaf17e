//! SQLite's write-ahead log as a file: its syncs, and room for what is to come.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom, Write},
};

/// SQLite moves the log into the database, and starts it over, once it has so many.
pub(super) const PAGES: u32 = 2000;
/// Each page has a header, and the commit that fills the log may go past its end.
const FULL_LENGTH: u64 = PAGES as u64 * 4400;
/// Several times what most commits take.
const ROOM_A_SYNC: u64 = 24 << 10;
/// Room is made after so many syncs. A process that has fewer would spend more on it than it saves.
const STRIDE: u64 = 16;

/// SQLite keeps no lock on this file that closing it would drop.
pub(super) struct Wal {
    file: File,
    syncs: u64,
    /// The number of syncs at which more room is due.
    room_until: u64,
}

impl Wal {
    pub(super) fn new(file: File) -> Self {
        Self { file, syncs: 0, room_until: STRIDE }
    }

    pub(super) fn sync(&mut self) -> io::Result<()> {
        self.syncs += 1;
        self.file.sync_data()
    }

    /// Pads the log with zeros, which SQLite takes for its end. A sync of what overwrites them takes half as
    /// long as one of a file that has grown.
    ///
    /// The caller must hold SQLite's lock for writing, so that nobody else changes the file's length.
    pub(super) fn make_room(&mut self) -> io::Result<()> {
        if self.syncs < self.room_until {
            return Ok(());
        }
        self.room_until = self.syncs + STRIDE;
        let wanted = self.room_until.saturating_mul(ROOM_A_SYNC).min(FULL_LENGTH);
        // By the page, or the system keeps the file in larger pieces, and each sync walks all of one.
        let page = [0; 4096];
        let length = self.file.seek(SeekFrom::End(0))?;
        (length..wanted).step_by(page.len()).try_for_each(|_| self.file.write_all(&page))
    }
}
