//! Threads that lend a hand in a pause. The pause never waits for one to wake: whoever comes too late misses the job.

use std::sync::PoisonError;

use super::sync::{Condvar, Mutex, MutexGuard};

type Job<'work> = &'work (dyn Fn() + Sync);

#[derive(Default)]
pub(crate) struct Crew {
    board: Mutex<Board>,
    posted: Condvar,
    left: Condvar,
}

#[derive(Default)]
struct Board {
    job: Option<Job<'static>>,
    /// How many more may join it.
    vacancies: usize,
    working: usize,
    is_dismissed: bool,
}

impl Crew {
    fn lock(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `job` here, and on up to `helpers` threads at the same time. One caller at a time.
    pub fn run(&self, helpers: usize, job: Job<'_>) {
        let _withdrawal = Withdrawal(self);
        let mut board = self.lock();
        // SAFETY: before the borrow ends, the withdrawal takes the job off the board and waits for all who have it.
        board.job = Some(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) });
        board.vacancies = helpers;
        drop(board);
        self.posted.notify_all();
        job();
    }

    /// A helper's life, until it is dismissed.
    pub fn serve(&self) {
        let mut board = self.lock();
        while !board.is_dismissed {
            let Some(job) = board.job.filter(|_| board.vacancies != 0) else {
                board = self.posted.wait(board).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            board.vacancies -= 1;
            board.working += 1;
            drop(board);
            job();
            board = self.lock();
            // A job returns only when it has nothing left for anybody.
            board.vacancies = 0;
            board.working -= 1;
            self.left.notify_one();
        }
    }

    pub fn dismiss(&self) {
        self.lock().is_dismissed = true;
        self.posted.notify_all();
    }
}

struct Withdrawal<'crew>(&'crew Crew);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let mut board = self.0.lock();
        board.job = None;
        while board.working != 0 {
            board = self.0.left.wait(board).unwrap_or_else(PoisonError::into_inner);
        }
    }
}
