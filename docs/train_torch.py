"""Trains a small PyTorch network: `python train_torch.py DATASET`, or under torchrun with DistributedDataParallel."""

import os
import sys

import torch
from torch import distributed, nn
from torchvision.transforms import v2

from beam_pipeline.reader import open_dataset

device = "cuda" if torch.cuda.is_available() else "cpu"
if device == "cuda":
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
if is_distributed := "RANK" in os.environ:
    distributed.init_process_group("nccl" if device == "cuda" else "gloo")  # before the loaders are made

data = open_dataset(sys.argv[1])
train = data.loader("train", 16, framework="torch", device=device, augment=v2.RandomHorizontalFlip())
val = data.loader("val", 16, framework="torch", device=device)

torch.manual_seed(0)
layers = [nn.Conv2d(len(data.mean), 16, 3, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()]
model = nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(32, len(data.classes))).to(device)
if is_distributed:
    model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.Adam(model.parameters(), 0.005)

for epoch in range(4):
    train.set_epoch(epoch)
    for batch in train:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch["image"]), batch["label"], ignore_index=-1).backward()
        optimizer.step()

    with torch.no_grad():
        accuracy = torch.cat([model(batch["image"]).argmax(1) == batch["label"] for batch in val]).float().mean()
    if is_distributed:
        distributed.all_reduce(accuracy)
        accuracy /= distributed.get_world_size()  # all ranks have equally many rows
    if not is_distributed or distributed.get_rank() == 0:
        print(f"epoch {epoch}: accuracy {accuracy:.3f}")

if is_distributed:
    distributed.barrier()  # or gloo may abort as Python exits
    distributed.destroy_process_group()
