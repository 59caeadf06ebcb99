"""Holds a table open in LibreOffice Calc. It runs on the Python that has LibreOffice's `uno`.

Each line of input, such as `B2 cat`, is typed in and saved. It prints a line when it is ready.
"""

import subprocess
import sys
import time
from pathlib import Path

import uno
import unohelper
from com.sun.star.beans import PropertyValue
from com.sun.star.connection import NoConnectException
from com.sun.star.task import XInteractionHandler


class SaveAnyway(unohelper.Base, XInteractionHandler):
    """A person's answer to “The file has been changed since it was opened”."""

    def handle(self, request):
        approve = uno.getTypeByName("com.sun.star.task.XInteractionApprove")
        for choice in request.getContinuations():
            if choice.queryInterface(approve):
                choice.select()


table, profile = map(Path, sys.argv[1:])
connection = f"pipe,name=calc{time.time_ns()};urp;"
flags = ["--headless", f"--accept={connection}", f"-env:UserInstallation={profile.as_uri()}"]
with subprocess.Popen(["soffice", *flags], stdout=subprocess.DEVNULL) as office:
    local = uno.getComponentContext()
    resolver = local.ServiceManager.createInstance("com.sun.star.bridge.UnoUrlResolver")
    while office.poll() is None:
        try:
            context = resolver.resolve(f"uno:{connection}StarOffice.ComponentContext")
            break
        except NoConnectException:
            time.sleep(0.2)
    desktop = context.ServiceManager.createInstance("com.sun.star.frame.Desktop")
    try:
        as_csv = {"FilterName": "Text - txt - csv (StarCalc)", "FilterOptions": "44,34,76"}
        options = [PropertyValue(Name=name, Value=value) for name, value in as_csv.items()]
        document = desktop.loadComponentFromURL(table.as_uri(), "_blank", 0, options)
        print("open", flush=True)
        for line in sys.stdin:
            cell, text = line.split()
            document.Sheets[0].getCellRangeByName(cell).String = text
            document.storeSelf([PropertyValue(Name="InteractionHandler", Value=SaveAnyway())])
            print("saved", flush=True)
        document.close(True)
    finally:
        desktop.terminate()
