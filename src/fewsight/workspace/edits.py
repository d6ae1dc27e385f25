"""What a user can do to a workspace. Each function makes one edit, and describes it."""

from collections.abc import Collection, Mapping

from fewsight.errors import FewsightError
from fewsight.images import load_digest
from fewsight.images.class_names import NONE_OF_THESE
from fewsight.workspace.checks import IMAGES_IN_A_ROUND
from fewsight.workspace.folder import File
from fewsight.workspace.marks import Marks
from fewsight.workspace.names import counted, known_class, name_on_any_disk
from fewsight.workspace.workspace import Change, Workspace

MOST_NEW_EXAMPLES = 2000  # in one answer: each is copied, and encoded by every backbone


class NameTaken(FewsightError):
    """A class cannot be given another's name, but the two can be merged."""

    def __init__(self, label: str) -> None:
        super().__init__(f"There is already a class '{label}'.")
        self.label = label


def add_classes(workspace: Workspace, names: Collection[str]) -> Change:
    with workspace.edit() as change:
        known = set(workspace.contents.classes)
        labels = list(dict.fromkeys(change.filing.class_named(name) for name in names))
        if not (new := [label for label in labels if label not in known]):
            raise NameTaken(labels[0])
        change.describe(f"Made the class {new[0]}" if len(new) == 1 else f"Made {len(new)} classes")
    return change


def rename_class(workspace: Workspace, name: str, new_name: str) -> Change:
    with workspace.edit() as change:
        classes = workspace.contents.classes
        workspace.contents.check_class(name)
        others = [other for other in classes if other != name]
        namesakes = (other for other in others if name_on_any_disk(other) == name_on_any_disk(new_name))
        if taken := known_class(new_name, others) or next(namesakes, None):
            raise NameTaken(taken)
        if new_name != name:
            first, *respelt = sorted(classes[name], key=lambda folder: folder.name != new_name)
            change.empty_into(respelt, first)
            if first.name != new_name:
                change.edit.move(first, change.filing.free_folder(new_name, instead_of=classes[name]))
            change.mark(_relabelled(workspace, name, new_name))
        change.describe(f"Renamed {name} to {new_name}")
    return change


def merge_classes(workspace: Workspace, name: str, into: str) -> Change:
    with workspace.edit() as change:
        classes = workspace.contents.classes
        for label in (name, into):
            workspace.contents.check_class(label)
        if name != into:
            change.empty_into(classes[name], classes[into][0])
            change.mark(_relabelled(workspace, name, into))
        change.describe(f"Merged {name} into {into}")
    return change


def remove_class(workspace: Workspace, name: str) -> Change:
    with workspace.edit(fills_trash=True) as change:
        workspace.contents.check_class(name)
        for folder in workspace.contents.classes[name]:
            change.edit.discard(folder)
        change.mark(_relabelled(workspace, name, None))
        change.describe(f"Removed the class {name}")
    return change


def answer(workspace: Workspace, answers: Mapping[str, str], *, teaches: bool = True) -> Change:
    """Give images, by id, a class or "none of these". A class is made if need be.

    teaches: the images become examples. The answers in a check must not, or the labels would change.
    """
    with workspace.edit() as change:
        files = [workspace.contents.file(key) for key in answers]
        if teaches and sum(name != NONE_OF_THESE for name in answers.values()) > MOST_NEW_EXAMPLES:
            raise FewsightError(
                f"At most {MOST_NEW_EXAMPLES:,} images can be labelled at once. Choose fewer."
            )
        labels = {name: _label(workspace, change, name, teaches) for name in dict.fromkeys(answers.values())}
        known, marks = workspace.contents.marks.answers, Marks()
        for file in files:
            label, content, digest = (
                labels[answers[file.id]],
                workspace.hashes.of(file),
                _digest(workspace, file),
            )
            if teaches and label != NONE_OF_THESE:
                is_new = change.filing.put(file.path, content, digest, label, change.edit.copy)
                if content in known:
                    marks.answers[content] = None
                elif is_new and file.label is None:  # it was chosen on the page, and not drawn for a check
                    marks.picked[content] = True
            else:
                change.filing.take_out(content, digest, unless_in=label)
                if known.get(content) != label:
                    marks.answers[content] = label
        change.mark(marks)
        label, *others = set(labels.values())
        verb = "Labelled" if teaches else "Checked"
        change.describe(
            f"Confirmed {_named(files)}" if others else f"{verb} {_named(files)} as {label}", files[0]
        )
    return change


def remove_files(workspace: Workspace, ids: Collection[str]) -> Change:
    """Move files to the trash. An image in place is only left out."""
    with workspace.edit() as change:
        files = [workspace.contents.file(key) for key in dict.fromkeys(ids)]
        if own := [file for file in files if not file.is_in_place]:
            workspace.trash.check_room()
        for file in own:
            change.edit.discard(file.path)
        change.mark(Marks(removed={file.id: True for file in files if file.is_in_place}))
        change.describe(f"{'Removed' if own else 'Left out'} {_named(files)}", files[0])
    return change


def bring_back(workspace: Workspace) -> Change:
    """Show the images in place that were left out."""
    with workspace.edit() as change:
        change.mark(Marks(removed=dict.fromkeys(workspace.contents.marks.removed)))
        change.describe("Brought back the images that were left out")
    return change


def look_for_defects(workspace: Workspace, is_on: bool) -> Change:
    with workspace.edit() as change:
        change.mark(Marks(settings={"defects": is_on}))
        change.describe("Started looking for defects" if is_on else "Stopped looking for defects")
    return change


def draw_sample(workspace: Workspace) -> Change:
    """Start a check of the present labels, or add a round to the one that there is."""
    with workspace.edit() as change:
        workspace.background.wait_until_sampled()
        board, learnt = workspace.background.board(), workspace.background.learnt
        if workspace.checks.present(board, learnt):
            change.mark(Marks(check={"size": board.contents.marks.check["size"] + IMAGES_IN_A_ROUND}))
            change.describe("Drew more images to check")
        else:
            skipped = dict.fromkeys(board.contents.marks.skipped)
            change.mark(Marks(check=workspace.checks.new_marks(board, learnt), skipped=skipped))
            change.describe("Drew a sample to check")
    return change


def skip_in_check(workspace: Workspace, ids: Collection[str]) -> Change:
    with workspace.edit() as change:
        files = [workspace.contents.file(key) for key in ids]
        change.mark(Marks(skipped=dict.fromkeys(ids, True)))
        change.describe(f"Skipped {_named(files)}", files[0])
    return change


def _label(workspace: Workspace, change: Change, name: str, teaches: bool) -> str:
    if name == NONE_OF_THESE:
        return name
    if teaches:
        return change.filing.class_named(name)
    workspace.contents.check_class(name)
    return name


def _digest(workspace: Workspace, file: File) -> str:
    """Give a picture's identity. It refuses a file that cannot be read."""
    known = workspace.background.pool.images.get(file.id)
    return known.digest if known and known.digest else load_digest(file.path, workspace.preprocessing)


def _relabelled(workspace: Workspace, label: str, new_label: str | None) -> Marks:
    answers = workspace.contents.marks.answers
    return Marks(answers={content: new_label for content, given in answers.items() if given == label})


def _named(files: list[File]) -> str:
    return files[0].name if len(files) == 1 else counted(len(files), "image")
