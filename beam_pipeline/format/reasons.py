"""The words in which the files table says what became of a file."""

WRITTEN, REJECTED, IGNORED = "written", "rejected", "ignored"
UNMATCHED = "unmatched"  # not a file's status, but that of a table's row, an annotation or a mask
NO_FILE = "no_file"  # and its reason
OFFLINE = "offline"  # a reason that no version has: the file is in an archive tier, which stops the build
ABSENT = "absent"  # the status and the reason of a file that has left the input, and whose split is remembered

REJECTIONS = {
    "empty": "The file has no bytes",
    "not_an_image": "Named like an image, but its content is something else",
    "unsupported_format": "An image of a kind that is not read, such as camera raw or SVG",
    "truncated": "The file ends before the image does",
    "corrupt": "The header or the pixels cannot be decoded",
    "too_many_pixels": "Above --max-megapixels",
    "file_too_large": "Above --max-file-mb",
    "broken_link": "A link named like an image leads nowhere",
    "bad_archive": "Its archive is cut off, encrypted, or fails a checksum",
    "bad_annotation": "Its annotation is malformed, states another size, or has a box far outside it",
    "bad_mask": "Its mask has another size, cannot be decoded, or holds no classes",
}
OMISSIONS = {
    "hidden": "Its name, or its folder's, starts with a dot",
    "system": "Left by an operating system or a file server",
    "sidecar": "Not an image, and not named like one",
    "special_file": "A pipe, socket or device",
    "link_loop": "A link to a folder that contains it",
    "loose_image": "Beside the class or split folders, or not matched by --label-pattern, with --loose-images ignore",
    "outside_splits": "Not in a split folder, with --layout splits",
    "excluded": "Not chosen by --include and --exclude",
    "unlisted": "No row of a table, annotation or mask names it",
    "mask": "In a folder of masks, or named as the mask of an image",
    "backup": "Named as another image, with an ending such as ~ or .orig",
    "opened_archive": "An archive whose members have rows of their own",
    "repeated": "A member of an archive, with the path of a later member or of an identical file",
    "field": "Belongs to the image of its WebDataset key",
    "archive": "An archive of images, which a dataset of an earlier release does not read",
    "caption": "Its text is an image's caption",
    "caption_without_image": "A text file with no image of the same stem, with --captions",
    "duplicate": "The same bytes as another file, with --drop-duplicates",
    "look_alike": "The same picture as another file, with --look-alikes drop",
    "too_small": "Its shorter side is below --min-side",
    "changed_during_run": "Changed or vanished while the build ran; the next build takes it up",
}
REASONS = REJECTIONS | OMISSIONS | {NO_FILE: "A row, annotation or mask that names no image in the input"}
REPAIRS = {
    "orientation": "Turned upright by its EXIF orientation",
    "bit_depth": "Scaled to 8 bits a channel",
    "transparency": "Put on white",
    "dropped_band": "Its fourth band is data, such as near infrared, and was dropped; the colours were kept",
    "color_space": "Converted from CMYK or Lab",
    "color_profile": "Converted from its colour profile to sRGB",
    "first_frame": "Only its first frame or page was taken",
    "large_metadata": "Over a megabyte of text or colour profile was left behind",
    "lenient_decode": "Complete, but so unusual that it needed the second decoder",
}
