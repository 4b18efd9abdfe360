"""How threads meet. A stage has a fixed number of shares, so its result does not depend on who computes which.

Each thread claims its own share, and then waits for the others. One that nobody has claimed it does itself, so a
worker that is asleep, busy elsewhere or pushed off its core delays nobody.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from glassnet.backends.cpu.emit.ir import Function, Module, Value, Variable

APART = 128  # bytes between words that different threads write: two lines, as cores fetch them in pairs
PATIENCE, POLITE, IDLE = 64, 1024, 16384  # spins before taking a share, between yields, and before sleeping

# The pool holds the system's yield function, then a mailbox for each worker: 0, a job, or that plus 1 once taken.
# A job is an arena, which starts with these words. A claim line and a done line for each share follow.
WORK, POOL, HEADER = 0, 8, APART


def _read(word: Value) -> Value:
    return word.code.assign("i64", 1, f"load atomic i64, {word} acquire, align 8")


def _write(word: Value, value: Value | int) -> None:
    word.code.line(f"store atomic {word.code.constant(value)}, {word} release, align 8")


def _swap(word: Value, old: Value | int, new: Value | int) -> Value:
    code = word.code
    pair = code.assign("{i64, i1}", 1, f"cmpxchg {word}, {code.constant(old)}, {code.constant(new)} acq_rel acquire")
    return code.assign("i1", 1, f"extractvalue {pair}, 1")


class Team:
    def __init__(self, module: Module, architecture: str, parts: int) -> None:
        self.module, self.architecture, self.parts = module, architecture, parts

    @property
    def nbytes(self) -> int:
        return HEADER + 2 * APART * self.parts

    def claim(self, job: Value, part: Value | int) -> Value:
        """The number of the last stage in which this share was claimed."""
        return job.at(part * (2 * APART) + HEADER)

    def done(self, job: Value, part: Value | int) -> Value:
        """Twice the number of the last stage in which it was done, plus 1 if by another than its own thread."""
        return self.claim(job, part).at(APART)

    def relax(self, pool: Value, spins: Variable) -> None:
        code = pool.code
        if self.architecture == "x86_64":
            code.call("llvm.x86.sse2.pause")
        spins.set(spins.get() + 1)
        with code.when((spins.get() & (POLITE - 1)).compare("==", 0)):
            code.call(pool.load("ptr").name)

    def shares(self, job: Value, worker: Value, stage: Variable) -> Iterator[Value]:
        """The loop over the shares that this thread gets of the next stage. It ends when all shares are done."""
        code, name = job.code, self._next_share()
        stage.set(stage.get() + 1)
        part = Variable(code.call(name, job, worker, stage.get(), -1, like=worker))
        with code.repeat(lambda: part.get() >= 0):
            yield part.get()
            part.set(code.call(name, job, worker, stage.get(), part.get(), like=worker))

    def _next_share(self) -> str:
        code = Function(self.module, "ptr", "i64", "i64", "i64", returns="i64")
        job, worker, stage, finished = code.arguments
        with code.when(finished >= 0):
            _write(self.done(job, finished), stage * 2 + finished.compare("!=", worker).to("i64"))
        with code.when(finished < 0), code.when(_swap(self.claim(job, worker), stage - 1, stage)):
            code.leave(worker)
        spins = Variable(code.constant(0))
        with code.loop(1, self.parts + 1) as turn:
            part = (worker + turn) % self.parts
            done, claim = self.done(job, part), self.claim(job, part)
            with code.repeat(lambda: _read(done) < stage * 2):
                absent = (_read(done) & 1).to("i1") | (spins.get() > PATIENCE)
                with code.when(absent), code.when(_read(claim) < stage), code.when(_swap(claim, stage - 1, stage)):
                    code.leave(part)
                self.relax(job.at(POOL).load("ptr"), spins)
        code.leave(-1)
        return code.finish()

    @contextmanager
    def helping(self, job: Value, work: str, wanted: Value) -> Iterator[None]:
        """Within the block, workers that are free run `work(job, worker)` too, if they are `wanted`."""
        code = job.code
        pool, letter = job.at(POOL).load("ptr"), job.cast("ptrtoint", "i64")
        job.at(WORK).store(Value(code, "ptr", 1, f"@{work}"))
        with code.loop(0, self.parts) as part:
            _write(self.claim(job, part), 0)
            _write(self.done(job, part), 1 - wanted.to("i64"))
        with code.when(wanted), code.loop(1, self.parts) as worker:
            _swap(pool.at(worker * APART), 0, letter)
        yield
        spins = Variable(code.constant(0))
        with code.when(wanted), code.loop(1, self.parts) as worker:
            mailbox = pool.at(worker * APART)
            _swap(mailbox, letter, 0)
            with code.repeat(lambda: _read(mailbox).compare("==", letter + 1)):
                self.relax(pool, spins)

    def serve(self) -> None:
        """`serve(pool, worker)` does the jobs that come, and returns when none has for a while."""
        code = Function(self.module, "ptr", "i64")
        pool, worker = code.arguments
        mailbox, spins = pool.at(worker * APART), Variable(code.constant(0))
        with code.repeat(lambda: spins.get() < IDLE):
            letter = _read(mailbox)
            with code.when(letter.to("i1")), code.when(_swap(mailbox, letter, letter + 1)):
                job = letter.cast("inttoptr", "ptr")
                code.call(job.at(WORK).load("ptr").name, job, worker)
                _write(mailbox, 0)
                spins.set(0)
            self.relax(pool, spins)
        code.finish("serve")
