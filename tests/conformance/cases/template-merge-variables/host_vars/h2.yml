ports__c: [3]
