"""A method's textured mesh as a Wavefront OBJ file, with its material and texture beside it."""

import re
from pathlib import Path

from relightlab.data import write_image
from relightlab.errors import RelightError
from relightlab.imaging.encoders import SOFTWARE, writing
from relightlab.interfaces.layers import Layers

MESH_LAYERS = ("mesh_vertices", "mesh_faces", "mesh_uv", "texture")


def write_mesh(path: str | Path, layers: Layers, tag: str = SOFTWARE) -> None:
    """Write a textured mesh as a Wavefront OBJ file, in metres about its centre, with y up, as the photo saw it.

    Args:
        path: The .obj file. Its material and texture are written beside it.
        layers: From `Model.decompose` or `Portrait.layers`, of a method with a mesh. The first sample is written.
        tag: Names the software in each file.

    Example:
        >>> from pathlib import Path
        >>> import relightlab
        >>> portrait = relightlab.Portrait(relightlab.load("pretrained:field"), "photo.jpg")
        >>> relightlab.write_mesh("head.obj", portrait.layers(relightlab.physics.direction(0, 0)))
        >>> sorted(path.name for path in Path().glob("head.*"))
        ['head.mtl', 'head.obj', 'head.texture.png']
    """
    path = Path(path)
    if missing := [name for name in MESH_LAYERS if name not in layers]:
        raise RelightError(
            f"This method gives no `{missing[0]}`. Use one with a mesh, such as pretrained:field."
        )
    if path.suffix.lower() != ".obj":
        raise RelightError(f"{path} must end in .obj.")
    stem = re.sub(r"[^\w.-]", "_", path.stem)  # the format cannot quote a name
    material, texture = path.with_name(f"{stem}.mtl"), path.with_name(f"{stem}.texture.png")
    vertices, faces, corners, image = (layers[name][0].cpu() for name in MESH_LAYERS)
    uv, uv_faces = corners.flatten(0, 1).unique(dim=0, return_inverse=True)
    lines = [f"# {tag}", f"mtllib {material.name}", "o head"]
    lines += [f"v {x:.6f} {y:.6f} {z:.6f}" for x, y, z in ((vertices - vertices.mean(0)) / 1000).tolist()]
    lines += [f"vt {u:.6f} {v:.6f}" for u, v in uv.tolist()]
    lines += ["usemtl skin", "s 1"]
    for face, uv_face in zip((faces + 1).tolist(), (uv_faces.view(-1, 3) + 1).tolist(), strict=True):
        lines.append("f " + " ".join(f"{v}/{t}" for v, t in zip(face, uv_face, strict=True)))
    write_image(texture, image, signed=tag)
    skin = [f"# {tag}", "newmtl skin", "Kd 1 1 1", "Ks 0 0 0", f"map_Kd {texture.name}"]
    for file, content in ((material, skin), (path, lines)):
        with writing(file) as scratch:
            scratch.write_bytes("\n".join([*content, ""]).encode())
