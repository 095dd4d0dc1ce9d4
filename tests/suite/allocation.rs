//! Steady-state steps do not touch the heap.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    ops::ControlFlow,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use darboux::{
    Real,
    integrate::ImplicitMidpoint,
    optim::{Composite, Rule, Trainer, Training},
    problems::Pendulums,
    seeded,
    symplectic::PullbackMode,
};

use crate::support::*;

in_both_precisions!(training_steps_do_not_allocate, integration_steps_do_not_allocate);

thread_local! {
    /// The counter of the test that this thread works for.
    static COUNTER: Cell<Option<&'static AtomicUsize>> = const { Cell::new(None) };
}

struct Counting;

// SAFETY: every request goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNTER.get().map(|counter| counter.fetch_add(1, SeqCst));
        unsafe { System.alloc(layout) }
    }
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Runs `test` on two threads of its own, whose allocations it can read off the counter.
fn counted(test: impl FnOnce(&AtomicUsize) -> Result + Send) -> Result {
    let counter: &'static AtomicUsize = Box::leak(Box::default());
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(2).start_handler(move |_| COUNTER.set(Some(counter))).build()?;
    pool.broadcast(|_| ());
    pool.install(|| test(counter))
}

fn training_steps_do_not_allocate<T: Real>() -> Result {
    counted(|counter| {
        for (batch, batch_size, method) in [(21, Some(8), Composite::default()), (600, None, Rule::adam().into())] {
            let setup = Setup::<T>::new(Sizes { batch, ..DEEP }, 2, &mut seeded(0))?;
            let (mut params, mut counts) = (setup.params.clone(), [0; 60]);
            let mut trainer = Trainer::new(Training { method, batch_size, ..Training::default() }, &params)?;
            trainer.run(&mut params, &mut setup.loss().compile(&setup.params)?, counts.len(), |progress| {
                counts[progress.step - 1] = counter.load(SeqCst);
                ControlFlow::Continue(())
            })?;
            assert!(counts[0] > 0 && counts[3] == counts[59], "{counts:?}");
        }
        Ok(())
    })
}

fn integration_steps_do_not_allocate<T: Real>() -> Result {
    counted(|counter| {
        let setup = Setup::<T>::new(DEEP, 2, &mut seeded(0))?;
        for mode in [PullbackMode::Vjp, PullbackMode::Jacobian] {
            let mut system = setup.model.reduce(&setup.params, Pendulums(6))?.with_mode(mode);
            let mut solver = ImplicitMidpoint::new(&mut system, 0.0, &[T::of(0.3); 4], 0.05)?;
            solver.step()?;
            let before = counter.load(SeqCst);
            (0..200).try_for_each(|_| solver.step().map(drop))?;
            assert!(before > 0 && counter.load(SeqCst) == before);
        }
        Ok(())
    })
}
