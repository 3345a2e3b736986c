"""Bidirectional remote procedure calls over a `multiprocessing` connection.

Each endpoint serves one object and calls the other's through a proxy. While an endpoint waits for
a response, it serves incoming calls, so a remote method can call back.

A call to a method whose name starts with `on_` (`NOTIFICATION_PREFIX`) is a notification: the proxy
returns None without waiting. Such a method must not return a result or raise.
"""

import pickle
import traceback
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, Literal, NamedTuple, cast

from latentbench.interfaces.errors import Failure
from latentbench.utils.error_summary import convert_to_failure

NOTIFICATION_PREFIX = "on_"


class _RpcMessage(NamedTuple):
    """A request or response. `payload` is a factory, method name, result or `Failure`."""

    kind: Literal["create", "call", "notify", "return", "raise"]
    payload: Any
    arguments: tuple[object, ...] = ()


class RpcEndpoint:
    """One side of an RPC connection.

    Args:
        connection: Duplex connection to the remote endpoint.
        service: Object whose methods the remote endpoint can call.
        on_disconnect: Returns the exception to raise when the connection breaks.
    """

    def __init__(
        self, connection: Connection, service: object, on_disconnect: Callable[[], BaseException]
    ) -> None:
        self._connection, self._service, self._on_disconnect = connection, service, on_disconnect

    def create_remote_service[T](self, factory: Callable[[Any], T]) -> T:
        """Make the remote endpoint serve `factory(local_service_proxy)`, and return its proxy."""
        self._send_message(_RpcMessage("create", factory))
        self._wait_for_response()
        return cast(T, _RpcProxy(self))

    def call_method(self, method: str, *arguments: object) -> Any:
        """Call a remote method and return its result. Raise `Failure` if the method raises."""
        self._send_message(_RpcMessage("call", method, arguments))
        return self._wait_for_response()

    def send_notification(self, method: str, *arguments: object) -> None:
        """Call a remote method without waiting for it."""
        self._send_message(_RpcMessage("notify", method, arguments))

    def serve_forever(self) -> None:
        """Handle requests until disconnected. Print exceptions, and send them to the caller."""
        while True:
            try:
                content = self._connection.recv_bytes()
            except EOFError, OSError:
                raise self._on_disconnect() from None
            try:
                self._handle_request(pickle.loads(content))  # Unpickling can import a module.
            except (Exception, SystemExit) as error:
                traceback.print_exc()
                self._send_message(_RpcMessage("raise", convert_to_failure(error)))

    def _wait_for_response(self) -> Any:
        while (message := self._receive_message()).kind not in ("return", "raise"):
            self._handle_request(message)
        if message.kind == "raise":
            raise cast(Failure, message.payload)
        return message.payload

    def _handle_request(self, message: _RpcMessage) -> None:
        if message.kind == "create":
            self._service, result = message.payload(_RpcProxy(self)), None
        else:
            result = getattr(self._service, message.payload)(*message.arguments)
        if message.kind != "notify":
            self._send_message(_RpcMessage("return", result))

    def _send_message(self, message: _RpcMessage) -> None:
        try:
            self._connection.send(message)
        except OSError:
            raise self._on_disconnect() from None

    def _receive_message(self) -> _RpcMessage:
        try:
            return cast(_RpcMessage, self._connection.recv())
        except EOFError, OSError:
            raise self._on_disconnect() from None


class _RpcProxy:
    """Forwards calls to the remote service. It supports only public methods and positional args."""

    def __init__(self, endpoint: RpcEndpoint) -> None:
        self._endpoint = endpoint

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        if method.startswith(NOTIFICATION_PREFIX):
            return partial(self._endpoint.send_notification, method)
        return partial(self._endpoint.call_method, method)
