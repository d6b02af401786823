"""A notification service on loopback, which can be made to fail or to stall."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "s3cr3t"


class Phone(ThreadingHTTPServer):
    """Takes Apprise's json:// messages."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.status
            self.server.tries += 1
            self.server.may_answer.wait()
            if status == 200:
                self.server.messages.append((message["title"], message["message"]))
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.messages, self.tries, self.status, self.may_answer = [], 0, 200, threading.Event()
        self.may_answer.set()
        self.url = f"json://grower:{SECRET}@127.0.0.1:{self.server_address[1]}/{SECRET}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
