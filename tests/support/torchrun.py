"""PyTorch's torchrun, kept to the loopback interface.

torchrun's stores listen on every interface, whatever address it is given, unless they are handed
a socket that is bound already.
"""

import importlib
import socket
import sys

import torch.distributed

HOST = "127.0.0.1"


class LoopbackStore(torch.distributed.TCPStore):
    def __init__(self, host_name, port, *arguments, is_master=False, **options):
        if is_master:
            listener = socket.create_server((HOST, port))
            port = listener.getsockname()[1]
            # Older releases of PyTorch take a socket only without libuv.
            options.update(master_listen_fd=listener.detach(), use_libuv=False)
        super().__init__(HOST, port, *arguments, is_master=is_master, **options)


if __name__ == "__main__":
    assert "torch.distributed.elastic.rendezvous" not in sys.modules, "it has the plain store"
    torch.distributed.TCPStore = LoopbackStore
    from torch.distributed.run import main

    # Forked ranks need not import torch again, nor the compiler that its optimisers import.
    importlib.import_module("torch._dynamo")
    main([f"--local-addr={HOST}", "--run-path", "--start-method=fork", *sys.argv[1:]])
