"""What a user can do to a workspace."""

from collections.abc import Sequence
from pathlib import Path

from fewsight.errors import FewsightError
from fewsight.images import ImageInput, load_digest
from fewsight.storage import atomic_write
from fewsight.workspace.folder import File
from fewsight.workspace.history import Edit
from fewsight.workspace.names import INBOX, check_class_name, free_path
from fewsight.workspace.uploads import Upload, sift
from fewsight.workspace.workspace import Workspace


def add_class(workspace: Workspace, name: str) -> None:
    with workspace.edit(f"Made the class {name}") as edit:
        edit.make_folder(_new_class_folder(workspace, name))


def rename_class(workspace: Workspace, name: str, new_name: str) -> None:
    with workspace.edit(f"Renamed {name} to {new_name}") as edit:
        folder = workspace.class_folder(name)
        if new_name != name:
            edit.move(folder, _new_class_folder(workspace, new_name, instead_of=name))


def remove_class(workspace: Workspace, name: str) -> None:
    with workspace.edit(f"Removed the class {name}") as edit:
        edit.discard(workspace.class_folder(name))


def add_examples(workspace: Workspace, label: str, uploads: Sequence[Upload]) -> tuple[list[str], list[str]]:
    """Add examples, making the class if need be. Return the refusals and what moved from other classes."""
    moved: list[str] = []
    kept, refusals = sift(uploads, must_decode=True)
    added = kept[0].name if len(kept) == 1 else f"{len(kept)} examples"
    with workspace.edit(f"Added {added} to {label}") as edit:
        is_new = label not in workspace.listing.classes
        folder = _new_class_folder(workspace, label) if is_new else workspace.class_folder(label)
        if is_new and kept:
            edit.make_folder(folder)
        taken: set[File] = set()  # the same picture may be sent twice
        for upload in kept:
            place, copies = upload.place_in(folder, flat=True), _examples_showing(workspace, upload.content)
            if taken.intersection(copies):
                continue
            if others := sorted({str(copy.label) for copy in copies} - {label}):
                _gather(edit, copies, label, place)
                taken.update(copies)
                moved.append(f"{upload.name} from {' and '.join(others)} to {label}")
            elif not upload.is_kept_at(place):
                edit.write(place, upload.content)
    return refusals, moved


def add_images(workspace: Workspace, uploads: Sequence[Upload]) -> list[str]:
    """Add images to label, and return the refusals. Damaged ones are kept, to be listed with the cause."""
    kept, refusals = sift(uploads, must_decode=False)
    with workspace.changing():
        for upload in kept:
            if not upload.is_kept_at(place := upload.place_in(workspace.root / INBOX)):
                # Flushing a thousand files is slow, and the user still has them all.
                with atomic_write(free_path(place, set()), durable=False) as partial:
                    partial.write_bytes(upload.content)
    return refusals


def set_label(workspace: Workspace, file_id: str, label: str) -> None:
    """Make a picture an example of this class and of no other. A dropped image also stays in the inbox."""
    file = workspace.file(file_id)
    with workspace.edit(f"Labelled {file.name} as {label}") as edit:
        edit.subject, target = file.id, workspace.class_folder(label) / file.path.name
        if copies := _examples_showing(workspace, file.path):
            _gather(edit, copies, label, target)
        else:
            edit.write(target, file.path.read_bytes())


def remove_file(workspace: Workspace, file_id: str) -> None:
    with workspace.edit(f"Removed {workspace.file(file_id).name}") as edit:
        edit.subject = file_id
        edit.discard(workspace.file(file_id).path)


def clear_images(workspace: Workspace) -> None:
    with workspace.edit("Removed all the images to label") as edit:
        # One by one, so that undoing can put them among any that have been dropped since.
        for file in workspace.listing.images.values():
            edit.discard(file.path)


def undo(workspace: Workspace) -> str | None:
    """Undo the last edit. Return the id of the restored picture, if the edit was about one."""
    with workspace.changing():
        return workspace.history.undo()


def _new_class_folder(workspace: Workspace, name: str, instead_of: str | None = None) -> Path:
    check_class_name(name)
    for other in workspace.root.glob("*"):  # whatever their case, as the folder may be copied to any disk
        if other.name.casefold() == name.casefold() and other.name != instead_of:
            raise FewsightError(f"There is already a {'class' if other.is_dir() else 'file'} '{other.name}'.")
    return workspace.root / name


def _gather(edit: Edit, copies: list[File], label: str, target: Path) -> None:
    """Leave the copies of a picture in this class only."""
    strays = [copy for copy in copies if copy.label != label]
    if strays == copies:
        edit.move(strays.pop().path, target)
    for stray in strays:
        edit.discard(stray.path)


def _examples_showing(workspace: Workspace, image: ImageInput) -> list[File]:
    digest = load_digest(image, workspace.preprocessing)
    paths = {path for each in workspace.learner.examples if each.digest == digest for path in each.paths}
    examples = workspace.listing.examples.values()
    return [each for each in examples if each.path == image or str(each.path) in paths]
