"""The thread that does a workspace's slow work, the most urgent first, so that an edit never waits for it."""

from collections.abc import Iterator
from itertools import islice
from threading import Condition, Lock, Thread

from fewsight.classifier import learning
from fewsight.classifier.analysis.search import word_feature
from fewsight.errors import describe_error
from fewsight.features import Embedder
from fewsight.methods.descriptors import descriptor_of
from fewsight.mps import mps_lock
from fewsight.workspace.board import Board
from fewsight.workspace.contents import Contents
from fewsight.workspace.folder import File
from fewsight.workspace.identity import ContentHashes
from fewsight.workspace.learner import Learner, Learnt, Lesson, Sample
from fewsight.workspace.pool import Embed, Pool
from fewsight.workspace.questions import CANDIDATES, Questions

# Images between two updates of the page: with the first backbone alone, and with all of them.
QUICK_BATCH, FULL_BATCH = 192, 48
SMALLEST_SAMPLE = 30  # fewer images say too little about the classes to change a fit for


class Background:
    """Fits the classifier, labels the images and chooses questions, after each change of the contents."""

    def __init__(self, contents: Contents, hashes: ContentHashes, source: Learner | Learnt) -> None:
        """Make the first fit, and start the thread. source: a learner, or a classifier that is fixed."""
        self._contents = self._followed = contents
        self._hashes = hashes
        self.pool, self.questions = Pool(hashes), Questions()
        self._learner = source if isinstance(source, Learner) else None
        self._lesson, self._sampled = self._lesson_of(contents), (list[str](), True)
        self.learnt = source.learn(self._lesson, Sample()) if isinstance(source, Learner) else source
        self.pool.rescore(self.learnt.labeller, self.learnt.embedder.preprocessing)
        self.failure: str | None = None
        self._wanted: set[str] = set()
        self._changed = Condition()
        self._has_news, self._is_idle, self._is_closed = True, False, False
        self._version = 0
        self._board_lock, self._board, self._board_version = Lock(), self._new_board(), 0
        self._thread = Thread(target=self._run, name="fewsight-background", daemon=True)
        self._thread.start()

    @property
    def is_learning(self) -> bool:
        """Tell whether the labels are yet to follow the last edit."""
        return self._followed is not self._contents

    @property
    def is_idle(self) -> bool:
        return self._is_idle

    def board(self) -> Board:
        with self._board_lock:
            if self._board.contents is not self._contents or self._board_version != self._version:
                self._board_version, self._board = self._version, self._new_board()
            return self._board

    def follow(self, contents: Contents) -> None:
        self._contents, self.failure = contents, None
        self._wake()

    def want(self, work: str) -> None:
        """Ask for work that is done only on request: the next "questions", or the features for "words"."""
        if work not in self._wanted:
            self._wanted.add(work)
            self._wake()

    def wait_until_learnt(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self.is_learning or self._is_idle)

    def wait_until_sampled(self) -> None:
        """Wait for the last fit that the present contents need: the one with their whole sample."""
        wanted = [file.id for file in self._sample_files(self._contents)]
        with self._changed:
            self._changed.wait_for(
                lambda: (not self.is_learning and self._sampled[0] == wanted) or self._is_idle
            )

    def close(self) -> None:
        self._is_closed = True
        self._wake()
        self._thread.join(timeout=5)  # a long fit is not worth waiting for: it writes only to the cache

    def _wake(self) -> None:
        with self._changed:
            self._has_news, self._is_idle = True, False
            self._changed.notify_all()

    def _run(self) -> None:
        while not self._is_closed:
            self._has_news = False
            try:
                with mps_lock():
                    has_worked = self._step(self._contents)
            except Exception as error:  # shown on the page until the next edit
                has_worked = self.failure is None  # the other work goes on, unless it fails too
                self.failure = f"Labelling failed: {describe_error(error)}"
            with self._changed:
                self._version += has_worked
                self._is_idle = not (has_worked or self._has_news)
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._is_idle)

    def _step(self, contents: Contents) -> bool:
        """Do the most urgent piece of work, and tell whether there was any."""
        pool = self.pool
        if self._followed is not contents:
            pool.keep_only(contents.images.keys())
        if self._learn(contents) or self._followed is not contents:
            self._followed = contents
            return True
        has_candidates = all(file.id in pool.images for file in contents.shuffled[:CANDIDATES])
        if "questions" in self._wanted and has_candidates:
            try:
                if self.questions.is_due(board := self.board()):
                    self.questions.ask(board, pool, self.learnt)
            finally:
                self._wanted.discard("questions")
            return True
        for files, embed, count in self._reading_order(contents):
            if batch := list(islice(files, count)):
                labeller, total = self.learnt.labeller, len(contents.images)
                pool.read(batch, embed, labeller, image_count=total, is_interrupted=lambda: self._has_news)
                return True
        return False

    def _reading_order(self, contents: Contents) -> Iterator[tuple[Iterator[File], Embed, int]]:
        """Yield the images that lack features, by urgency, with how to read them and how many at a time."""
        pool, files, embedder = self.pool, contents.shuffled, self.learnt.embedder
        quick, every = embedder.first_alone().embed, _descriptors(embedder)
        yield (file for file in files[:CANDIDATES] if not pool.is_read(file.id)), quick, QUICK_BATCH
        yield (f for f in self._sample_files(contents) if pool.lacks(f.id, every)), embedder.embed, FULL_BATCH
        yield (file for file in files if not pool.is_read(file.id)), quick, QUICK_BATCH
        if labeller := self.learnt.labeller:
            yield (f for f in files if f.id not in pool.final), labeller.fitted.embed_as_needed, FULL_BATCH
        if "words" in self._wanted and (name := word_feature(embedder)):
            yield (file for file in files if pool.lacks(file.id, [name])), embedder.embed, FULL_BATCH

    def _learn(self, contents: Contents) -> bool:
        """Fit again if the lesson has changed, or the sample of unlabelled images is newly whole."""
        if not self._learner:
            return False
        pool, lesson, every = self.pool, self._lesson_of(contents), _descriptors(self.learnt.embedder)
        wanted = [file.id for file in self._sample_files(contents)]
        at_hand = [key for key in wanted if not pool.lacks(key, every)]
        is_small = learning.is_small_job(len(contents.images), len(contents.classes))
        if lesson == self._lesson and ((at_hand, is_small) == self._sampled or at_hand != wanted):
            return False
        readable = [key for key in at_hand if not pool.images[key].error]
        images = pool.with_tokens(readable, self.learnt.embedder)
        learnt = self._learner.learn(lesson, Sample(images, pool.preprocessing, is_small))
        is_used = learnt.embedder.preprocessing == pool.preprocessing  # or it has to be read again
        self._lesson, self.learnt = lesson, learnt
        pool.rescore(learnt.labeller, learnt.embedder.preprocessing)
        self._version += 1  # before anyone is told that the labels have followed
        self._sampled = at_hand if is_used else [], is_small
        return True

    def _sample_files(self, contents: Contents) -> list[File]:
        if not self._learner or len(contents.images) < SMALLEST_SAMPLE:
            return []
        return contents.shuffled[: learning.sample_size(len(contents.classes))]

    def _lesson_of(self, contents: Contents) -> Lesson:
        examples, marks = frozenset(contents.examples.values()), contents.marks
        picked = frozenset(file for file in examples if self._hashes.of(file) in marks.picked)
        # One class of the user's own examples stands for good parts. The first answer about a pile does not.
        is_one_class = len(contents.classes) == len({file.label for file in examples}) == 1
        defects = is_one_class and marks.settings.get("defects", picked != examples)
        return Lesson(examples, frozenset(contents.classes), picked, defects)

    def _new_board(self) -> Board:
        return Board(self._contents, self.learnt, self.pool, self._hashes)


def _descriptors(embedder: Embedder) -> list[str]:
    return [name for extractor in embedder.extractors for name in extractor.names if descriptor_of(name)]
